// Package pgtest starts real PostgreSQL servers for tests and benchmarks, on free
// loopback ports. It imports no driver.
//
// SLUICE_POSTGRES_BIN names the directory of PostgreSQL's programs. The default is that
// of the newest version in /usr/lib/postgresql, where Debian puts them, or else that of
// initdb on PATH. PostgreSQL refuses to run as root, so root runs it as the user postgres.
package pgtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// startTimeout bounds the wait for a new server to accept connections.
const startTimeout = time.Minute

// A Server is a PostgreSQL process with an empty database in a temporary directory.
type Server struct {
	// URL connects as the superuser, who needs no password.
	URL string

	bin    string
	dir    string
	user   *syscall.Credential // It is nil unless this process is root.
	stop   context.CancelFunc
	exited chan struct{}
}

// Start starts a server and waits until it accepts connections. The caller must call
// [Server.Stop]. The error wraps [ErrNotInstalled] if there is no PostgreSQL to start.
func Start(ctx context.Context) (*Server, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	user, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, dir: dir, user: user}
	if err := s.initialize(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	if err := s.launch(ctx); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// Stop ends the server and removes its data. It is safe to call twice.
func (s *Server) Stop() error {
	s.stop()
	<-s.exited
	return os.RemoveAll(s.dir)
}

// initialize creates the database's files.
func (s *Server) initialize(ctx context.Context) error {
	if s.user != nil {
		if err := os.Chown(s.dir, int(s.user.Uid), int(s.user.Gid)); err != nil {
			return err
		}
	}
	initdb := s.command(ctx, "initdb", "--pgdata", s.dir, "--username", "postgres", "--auth", "trust",
		"--encoding", "UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

// launch starts the process and waits until it is ready. After an error, no process is left.
func (s *Server) launch(ctx context.Context) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	s.URL = "postgres://postgres@127.0.0.1:" + port + "/postgres?sslmode=disable"

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var output bytes.Buffer
	postgres := s.command(running, "postgres", "-D", s.dir, "-h", "127.0.0.1", "-p", port,
		"-c", "unix_socket_directories=", "-c", "fsync=off")
	postgres.Stdout = &output
	postgres.Stderr = &output
	// SIGINT asks for a fast shutdown, which does not wait for clients to disconnect.
	postgres.Cancel = func() error { return postgres.Process.Signal(syscall.SIGINT) }
	postgres.WaitDelay = 10 * time.Second
	if err := postgres.Start(); err != nil {
		stop()
		return err
	}
	s.stop = stop
	s.exited = make(chan struct{})
	go func() {
		_ = postgres.Wait() // The output says more than the status.
		close(s.exited)
	}()
	if err := s.awaitReady(ctx); err != nil {
		stop()
		<-s.exited
		return fmt.Errorf("postgres did not start: %w\n%s", err, &output)
	}
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for s.command(ctx, "pg_isready", "--dbname", s.URL).Run() != nil {
		select {
		case <-s.exited:
			return errors.New("the process ended")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

// command prepares one of PostgreSQL's programs to run as the server's user.
func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, program), args...)
	cmd.Dir = s.dir // The user may have no access to this process's directory.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
