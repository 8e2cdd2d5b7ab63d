// Package redistest starts real Redis servers for tests, on free loopback ports.
//
// SLUICE_REDIS_SERVER names the binary; the default is redis-server on PATH.
// Without one a test is skipped, or fails if SLUICE_REQUIRE_REDIS is set.
package redistest

import (
	"bytes"
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

func init() { logging.Disable() } // tests cause outages on purpose

// A Server is a Redis process that ends with its test.
type Server struct {
	Addr string

	t      testing.TB
	binary string
	dir    string
	args   []string
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts a server with no persistence. Each of config is a line of its
// configuration file, or a flag if it starts with "--".
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	binary := findServer(t)
	s := &Server{t: t, binary: binary, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	for attempt := 0; ; attempt++ { // another process may take the port first
		s.configure(config)
		if output, ok := s.launch(); ok {
			return s
		} else if attempt == 10 {
			t.Fatalf("%s did not start:\n%s", binary, output)
		}
	}
}

// findServer returns the path of the server's binary, and skips or fails t if there is none.
func findServer(t testing.TB) string {
	t.Helper()
	binary, err := exec.LookPath(cmp.Or(os.Getenv("SLUICE_REDIS_SERVER"), "redis-server"))
	if err != nil {
		if os.Getenv("SLUICE_REQUIRE_REDIS") != "" {
			t.Fatal(err)
		}
		t.Skipf("needs a Redis server, which `make test` installs: %v", err)
	}
	return binary
}

func (s *Server) configure(config []string) {
	port := strconv.Itoa(freePort(s.t))
	s.Addr = net.JoinHostPort("127.0.0.1", port)
	file := filepath.Join(s.dir, "redis.conf")
	lines := []string{"bind 127.0.0.1", "port " + port, "dir " + strconv.Quote(s.dir)}
	s.args = []string{file}
	for _, line := range config {
		if strings.HasPrefix(line, "--") {
			s.args = append(s.args, line)
		} else {
			lines = append(lines, line)
		}
	}
	if len(s.args) == 1 { // a sentinel rejects this line
		lines = append([]string{`save ""`}, lines...)
	}
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// freePort returns a port that stays t's, as does a cluster's bus 10,000 above.
func freePort(t testing.TB) int {
	for {
		port, err := reserve(t, 0)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := reserve(t, port+10000); err == nil {
			return port
		}
	}
}

// reserve keeps a connection on a port until t ends. A server can still listen
// there, but the system gives the port to no other test while that server is down.
func reserve(t testing.TB, port int) (int, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	t.Cleanup(func() { _ = near.Close() })
	far, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	t.Cleanup(func() { _ = far.Close() })
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// launch starts the process and waits until it is the one that answers.
func (s *Server) launch() (output string, ok bool) {
	var log bytes.Buffer
	cmd, exited := exec.Command(s.binary, s.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = &log, &log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); {
		select {
		case <-exited:
			return log.String(), false
		case <-time.After(5 * time.Millisecond):
		}
		if s.answersWith("process_id:" + strconv.Itoa(cmd.Process.Pid) + "\r") {
			return "", true
		}
	}
	s.Kill()
	return log.String(), false
}

// answersWith reports whether the server's INFO contains text, or the server asks for a password.
func (s *Server) answersWith(text string) bool {
	client := redis.NewClient(&redis.Options{Addr: s.Addr, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	info, err := client.Info(context.Background(), "server").Result()
	return strings.Contains(info, text) || redis.HasErrorPrefix(err, "NOAUTH")
}

// URL returns the server's address as redis.ParseURL reads it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a client with go-redis's default options, closed when t ends.
func (s *Server) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Kill ends the process as a crash would.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // it may have ended already
		<-s.exited
	}
}

// Restart kills the process and starts another on the same port, which is empty
// unless it has persistence.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if output, ok := s.launch(); !ok {
		s.t.Fatalf("%s did not restart:\n%s", s.binary, output)
	}
}

// Freeze stops the process, which goes on accepting and never answers.
func (s *Server) Freeze() { s.signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (s *Server) Thaw() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig os.Signal) {
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.t.Error(err)
	}
}
