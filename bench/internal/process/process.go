// Package process runs the servers that the benchmarks and the soak need, on
// loopback ports.
package process

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"
)

// A Server is a child process that listens on a port.
type Server struct {
	Pid int
	// CPU is the processor time that it has used. It is set once Stop has returned.
	CPU time.Duration

	stop   context.CancelFunc
	exited chan struct{}
	output bytes.Buffer
}

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// Start runs a program and waits until addr accepts connections. The program
// ends with ctx or at [Server.Stop].
func Start(ctx context.Context, addr, program string, args ...string) (*Server, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Server{stop: stop, exited: make(chan struct{})}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		stop()
		return nil, err
	}
	s.Pid = cmd.Process.Pid
	go func() {
		_ = cmd.Wait() // the output says more than the status
		s.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		close(s.exited)
	}()
	for timeout := time.After(30 * time.Second); ; {
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s ended at start-up:\n%s", program, s.Stop())
		case <-timeout:
			return nil, fmt.Errorf("%s does not listen on %s:\n%s", program, addr, s.Stop())
		case <-time.After(10 * time.Millisecond):
		}
		if conn, err := net.Dial("tcp", addr); err == nil {
			_ = conn.Close()
			return s, nil
		}
	}
}

// StartRedis starts an empty Redis with no persistence. SLUICE_REDIS_SERVER
// names the binary; the default is redis-server on PATH. It also gets the flags.
func StartRedis(ctx context.Context, addr string, flags ...string) (*Server, error) {
	return StartRedisUnder(ctx, nil, addr, flags...)
}

// StartRedisUnder is [StartRedis] under a tool, which is a command with its arguments.
func StartRedisUnder(ctx context.Context, tool []string, addr string, flags ...string) (*Server, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	binary := cmp.Or(os.Getenv("SLUICE_REDIS_SERVER"), "redis-server")
	command := slices.Concat(tool, []string{binary, "--bind", host, "--port", port, "--save", "", "--dbfilename", "sluice-bench-" + port + ".rdb"}, flags)
	return Start(ctx, addr, command[0], command[1:]...)
}

// Stop ends the process, waits for it, and returns all that it wrote. It is safe
// to call twice.
func (s *Server) Stop() string {
	s.stop()
	<-s.exited
	return s.output.String()
}
