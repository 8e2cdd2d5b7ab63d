package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

// rules returns a file with the rules a, b and so on, which have these counts.
func rules(counts ...int) string {
	text := "rules:\n"
	for i, n := range counts {
		text += fmt.Sprintf("  - name: %c\n    limit: %d/1h\n", 'a'+i, n)
	}
	return text
}

// watching runs test in a bubble, while a file that holds text is watched.
func watching(t *testing.T, text string, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := open(t, text, Config{})
		go f.Watch(t.Context())
		test(t, f)
	})
}

// pass lets d go by, and the watcher finish what falls due in it.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

const twoPolls = 2 * pollInterval

func TestWatchFollowsEdits(t *testing.T) {
	watching(t, rules(1), func(t *testing.T, f *fixture) {
		pass(time.Minute)
		f.expectReloads(0, 0)

		info, err := os.Stat(f.path)
		check(t, err)
		f.write(rules(2))
		check(t, os.Chtimes(f.path, info.ModTime(), info.ModTime())) // the size and the time are as before
		pass(twoPolls)
		f.expectRules("a=2")

		for n := 3; n <= 4; n++ {
			check(t, os.WriteFile(f.path+".tmp", []byte(rules(n)), 0o600))
			check(t, os.Rename(f.path+".tmp", f.path))
			pass(twoPolls)
			f.expectRules(fmt.Sprint("a=", n))
		}

		// Vim moves the old file away before it writes the new one.
		check(t, os.Rename(f.path, f.path+"~"))
		pass(pollInterval)
		f.write(rules(5))
		pass(twoPolls)
		f.expectRules("a=5")

		f.write(rules(6))
		check(t, f.Reload())
		pass(time.Minute)
		f.expectReloads(5, 0)
	})
}

func TestWatchFollowsAConfigMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		in := func(name string) string { return filepath.Join(dir, name) }
		publish := func(n int) {
			version := fmt.Sprint("..", n)
			check(t, os.Mkdir(in(version), 0o700))
			check(t, os.WriteFile(in(version+"/limits.yaml"), []byte(rules(n)), 0o600))
			check(t, os.Symlink(version, in("..data_tmp")))
			check(t, os.Rename(in("..data_tmp"), in("..data")))
			check(t, os.RemoveAll(in(fmt.Sprint("..", n-1))))
		}
		publish(1)
		check(t, os.Symlink("..data/limits.yaml", in("limits.yaml")))
		f := openPath(t, in("limits.yaml"), Config{})
		go f.Watch(t.Context())
		for n := 2; n <= 4; n++ {
			publish(n)
			pass(twoPolls)
			f.expectRules(fmt.Sprint("a=", n))
		}
	})
}

func TestWatchLogsEachBadFileOnce(t *testing.T) {
	watching(t, rules(1), func(t *testing.T, f *fixture) {
		for i, spoil := range []func(){
			func() { f.write("rules: [") },
			func() { f.write("") },
			func() { check(t, os.Remove(f.path)) },
		} {
			spoil()
			pass(time.Minute)
			f.expectRules("a=1")
			f.expectLogged(i+1, "level=ERROR")
		}
		f.write(rules(1))
		pass(twoPolls)
		f.expectLogged(1, "policy reloaded")
		f.expectReloads(1, 3)
	})
}

func TestWatchWaitsForASlowWriter(t *testing.T) {
	watching(t, rules(1, 2, 3), func(_ *testing.T, f *fixture) {
		next := rules(4, 5, 6)
		for size := range len(next) {
			f.write(next[:size])
			pass(settleTime - pollInterval)
			f.expectRules("a=1 b=2 c=3")
		}
		f.write(next)
		pass(twoPolls)
		f.expectRules("a=4 b=5 c=6")
	})
}

func TestWatchTakesAShorterFileInTheEnd(t *testing.T) {
	watching(t, rules(1, 2, 3), func(_ *testing.T, f *fixture) {
		f.write(rules(1, 2))
		pass(settleTime)
		f.expectRules("a=1 b=2 c=3")
		pass(pollInterval)
		f.expectRules("a=1 b=2")

		f.write(rules(1) + "...\n")
		pass(twoPolls)
		f.expectRules("a=1")

		f.write(rules(7)) // and its writer dies
		pass(time.Hour)
		f.expectRules("a=1")
		f.expectLogged(1, "looks half-written")
	})
}
