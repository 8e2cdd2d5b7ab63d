//go:build linux || darwin

package filestore_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/core/store/filestore"
)

const childPath = "SLUICE_TEST_FILE"

// child returns a command that runs this test again in another process, with path in childPath.
func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), childPath+"="+path)
	return cmd
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

func TestAKillLosesAtMostTwoSeconds(t *testing.T) {
	if path := os.Getenv(childPath); path != "" {
		s := start(t, path, filestore.Config{}, daily)
		check(t, s.Ban(t.Context(), "daily", user("bob"), time.Hour))
		check(t, s.Deny(t.Context(), "user:eve", 0))
		for n := 1; ; n++ {
			s.send("ada", 1)
			fmt.Println(n)
			time.Sleep(5 * time.Millisecond)
		}
	}
	t.Parallel()
	path := newPath(t)
	cmd := child(t, path)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	counts := bufio.NewReader(pipe)
	var old int64
	for old < 100 {
		_, err := fmt.Fscanln(counts, &old)
		check(t, err)
	}
	kill := time.After(2 * time.Second)
	if _, err := filestore.Open(path, filestore.Config{}); !errors.Is(err, filestore.ErrInUse) {
		t.Errorf("Open beside another process: %v, want ErrInUse", err)
	}
	<-kill
	check(t, cmd.Process.Signal(syscall.SIGKILL))
	rest, _ := io.ReadAll(counts)
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the child has ended with %v: %s", err, rest)
	}

	s := start(t, path, filestore.Config{}, daily)
	most := old + int64(strings.Count(string(rest), "\n")) + 1
	if used := s.peek("daily", "ada").Used; used < old || used > most {
		t.Errorf("%d are used, want from %d, which are two seconds old, to %d", used, old, most)
	}
	if s.send("bob", 1)+s.send("eve", 1) != 0 {
		t.Error("the ban or the denial is lost")
	}
}

func TestASecondProcessIsRefused(t *testing.T) {
	if path := os.Getenv(childPath); path != "" {
		wantRefused(t, path, filestore.Config{}, "in use by another process")
		return
	}
	t.Parallel()
	s := start(t, newPath(t), filestore.Config{}, daily)
	if out, err := child(t, s.path).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
	s.send("ada", 1)
	s.restart().wantUsed("daily", "ada", 1)
}

// A limit on the size of files fails a write as a full disk does. It is the process's, so a child has it.
func TestAFullDiskIsLoggedAndCountingGoesOn(t *testing.T) {
	path := os.Getenv(childPath)
	if path == "" {
		t.Parallel()
		if out, err := child(t, newPath(t)).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	var roomy syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	setRoom := func(bytes uint64) {
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: roomy.Max}))
	}
	defer setRoom(roomy.Cur)

	for _, room := range []uint64{5000, 4 * uint64(os.Getpagesize())} { // A file that could not be made is not damaged.
		setRoom(room)
		if _, err := filestore.Open(path, filestore.Config{}); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Fatalf("Open on a full disk: %v", err)
		}
	}
	setRoom(roomy.Cur)
	s := start(t, path, filestore.Config{}, daily)
	fill := func(from, to int) {
		setRoom(uint64(len(read(t, path))))
		s.crowd(from, to)
		s.send("ada", 1)
		await(t, "a save to fail", func() bool { return s.store.Stats().Degraded })
	}

	fill(0, 5000)
	await(t, "the log", func() bool { return strings.Contains(s.log.String(), "file too large") })
	s.send("ada", 1)
	check(t, s.Deny(t.Context(), "user:eve", 0))
	s.wantUsed("daily", "ada", 2)
	setRoom(roomy.Cur)
	await(t, "a save to succeed", func() bool { return strings.Contains(s.log.String(), "being saved again") })
	if stats := s.Stats().Memory; stats.Degraded || stats.Errors == 0 {
		t.Errorf("the limiter's stats are %+v", stats)
	}

	fill(5000, 25_000)
	if err := s.store.Close(); err == nil {
		t.Error("Close has saved on a full disk")
	}
	setRoom(roomy.Cur)
	s = start(t, path, filestore.Config{}, daily)
	s.wantUsed("daily", "ada", 2)
	s.wantUsed("daily", "4999", 1)
	if s.send("eve", 1) != 0 {
		t.Error("the denial is lost")
	}
}
