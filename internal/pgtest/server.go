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
	// Addr is the host and port.
	Addr string

	port   string
	bin    string
	dir    string
	user   *syscall.Credential // It is nil unless this process is root.
	stop   context.CancelFunc
	exited chan struct{}

	// process prepares the server's program, which ends with its context.
	process func(context.Context) *exec.Cmd
}

// Start starts a server and waits until it accepts connections. The caller must call
// [Server.Stop]. The error wraps [ErrNotInstalled] if there is no PostgreSQL to start.
//
// The server does not wait for its disk, unless the settings, each a name=value, have fsync=on.
func Start(ctx context.Context, settings ...string) (*Server, error) {
	return start(ctx, func(s *Server) error {
		s.process = s.postgres(settings)
		return s.run(ctx, "initdb", "--pgdata", s.dir, "--username", "postgres", "--auth", "trust",
			"--encoding", "UTF8", "--no-locale", "--no-sync")
	})
}

// StartStandby starts a server that replicates s, and is read-only until pg_promote is called on it.
func (s *Server) StartStandby(ctx context.Context) (*Server, error) {
	return start(ctx, func(standby *Server) error {
		standby.process = standby.postgres(nil)
		return standby.run(ctx, "pg_basebackup", "--dbname", s.URL, "--pgdata", standby.dir,
			"--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	})
}

// start gives a server a directory and a port, has prepare fill the directory and set the process, and launches that.
func start(ctx context.Context, prepare func(*Server) error) (*Server, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	user, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "sluice-postgres-")
	if err != nil {
		return nil, err
	}
	s := &Server{Addr: "127.0.0.1:" + port, port: port, bin: bin, dir: dir, user: user}
	s.URL = "postgres://postgres@" + s.Addr + "/postgres?sslmode=disable"
	if user != nil {
		err = os.Chown(dir, int(user.Uid), int(user.Gid))
	}
	if err == nil {
		err = prepare(s)
	}
	if err == nil {
		err = s.Resume(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return s, nil
}

// Stop ends the server and removes its data. It is safe to call twice.
func (s *Server) Stop() error {
	s.Halt()
	return os.RemoveAll(s.dir)
}

// Halt ends the server and keeps its data.
func (s *Server) Halt() {
	s.stop()
	<-s.exited
}

// run runs one of PostgreSQL's programs to its end.
func (s *Server) run(ctx context.Context, program string, args ...string) error {
	if output, err := s.command(ctx, filepath.Join(s.bin, program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

func (s *Server) postgres(settings []string) func(context.Context) *exec.Cmd {
	args := []string{"-D", s.dir, "-h", "127.0.0.1", "-p", s.port, "-c", "unix_socket_directories=", "-c", "fsync=off"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	return func(ctx context.Context) *exec.Cmd {
		cmd := s.command(ctx, filepath.Join(s.bin, "postgres"), args...)
		// SIGINT asks for a fast shutdown, which does not wait for clients to disconnect.
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
		return cmd
	}
}

// Resume starts a halted server on its old port, and waits until it is ready. After an error, no process is left.
func (s *Server) Resume(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var output bytes.Buffer
	process := s.process(running)
	process.Stdout = &output
	process.Stderr = &output
	process.WaitDelay = 10 * time.Second
	if err := process.Start(); err != nil {
		stop()
		return err
	}
	s.stop = stop
	s.exited = make(chan struct{})
	go func() {
		_ = process.Wait() // The output says more than the status.
		close(s.exited)
	}()
	if err := s.awaitReady(ctx); err != nil {
		s.Halt()
		return fmt.Errorf("%s did not start: %w\n%s", filepath.Base(process.Path), err, &output)
	}
	return nil
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for s.run(ctx, "pg_isready", "--dbname", s.URL) != nil {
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

// command prepares a program to run as the server's user.
func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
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
