package redistest

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// supervisor is a shell script that runs a server until its own input is closed, and then
// removes the server's directory. Its arguments are that directory and the server's command.
const supervisor = `
trap '' INT
dir=$1
shift
"$@" >"$dir/log" 2>&1 &
read -r _
kill -KILL $!
wait
rm -rf "$dir"
`

var shared struct {
	sync.Mutex
	addr string
	// input is the supervisor's. The system closes it when this process ends, even by a
	// panic, so a package needs no TestMain to stop the server.
	input io.Closer
}

// Shared returns the one server that all of a package's tests share, and starts it on
// first use. A test must keep to a key prefix of its own. A test that stops, freezes,
// configures or inspects the whole server needs [Start] instead.
func Shared(t testing.TB) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.addr == "" {
		shared.addr, shared.input = startSupervised(t)
	}
	return &Server{Addr: shared.addr, t: t}
}

// startSupervised starts a server that runs until input is closed. It leaves no
// goroutine behind, as tests check for those.
func startSupervised(t testing.TB) (addr string, input io.Closer) {
	t.Helper()
	binary := findServer(t)
	dir, err := os.MkdirTemp("", "sluice-redis-")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, dir: dir}
	s.configure(nil)
	cmd := exec.Command("sh", append([]string{"-c", supervisor, "sh", dir, binary}, s.args...)...)
	input, err = cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	started := false
	defer func() {
		if !started {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			t.Logf("%s did not start:\n%s", binary, log)
			_ = input.Close()
		}
	}()
	Eventually(t, "the shared server answers", func() bool { return s.answersWith(filepath.Base(dir)) })
	started = true
	return s.Addr, input
}
