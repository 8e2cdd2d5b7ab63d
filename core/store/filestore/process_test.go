//go:build linux || darwin

package filestore_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core/store/filestore"
)

const childPath = "SLUICE_TEST_FILE"

// child returns a command that runs this test again in another process, with path in childPath.
func child(t *testing.T, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), childPath+"="+path, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// The child saves without a pause, so the kill is likely to come during a save.
func TestAKillLosesNothingThatWasSaved(t *testing.T) {
	if path := os.Getenv(childPath); path != "" {
		s := start(t, path, filestore.Config{}, daily)
		save := s.store.StopSaver()
		check(t, s.Ban(t.Context(), "daily", user("bob"), time.Hour))
		check(t, s.Deny(t.Context(), "user:eve", 0))
		for {
			s.send("ada", 1)
			check(t, save())
			fmt.Println("saved")
		}
	}
	t.Parallel()
	path := newPath(t)
	cmd := child(t, path)
	pipe, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	var saved int64
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if lines.Text() != "saved" {
			t.Errorf("the child says: %s", lines.Text())
		} else if saved++; saved == 10 {
			check(t, cmd.Process.Signal(syscall.SIGKILL))
		}
	}
	if err := cmd.Wait(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Fatalf("the child has ended with %v", err)
	}

	s := start(t, path, filestore.Config{}, daily)
	if used := s.peek("daily", "ada").Used; used != saved && used != saved+1 {
		t.Errorf("%d are used, want the %d that were saved, or one more", used, saved)
	}
	if s.send("bob", 1)+s.send("eve", 1) != 0 {
		t.Error("the ban or the denial is lost")
	}
}

func TestASecondProcessIsRefused(t *testing.T) {
	if path := os.Getenv(childPath); path != "" {
		wantRefused(t, path, filestore.Config{}, "in use by another process")
		if _, err := filestore.Open(path, filestore.Config{}); !errors.Is(err, filestore.ErrInUse) {
			t.Errorf("Open: %v, want ErrInUse", err)
		}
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
	if path := os.Getenv(childPath); path != "" {
		synctest.Test(t, func(t *testing.T) { testFullDisk(t, path) })
		return
	}
	t.Parallel()
	if out, err := child(t, newPath(t)).CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func testFullDisk(t *testing.T, path string) {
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
	wantSave := func(fails bool, logged string) {
		time.Sleep(time.Second)
		synctest.Wait()
		if stats := s.Stats().Memory; stats.Degraded != fails || stats.Errors == 0 || !strings.Contains(s.log.String(), logged) {
			t.Fatalf("the stats are %+v, and the log has %q; want Degraded %v and %q", stats, s.log.String(), fails, logged)
		}
	}
	fill := func(from, to int) {
		setRoom(uint64(len(read(t, path))))
		s.crowd(from, to)
		s.send("ada", 1)
		wantSave(true, "file too large")
	}

	fill(0, 5000)
	s.send("ada", 1)
	check(t, s.Deny(t.Context(), "user:eve", 0))
	s.wantUsed("daily", "ada", 2)
	setRoom(roomy.Cur)
	wantSave(false, "being saved again")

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
