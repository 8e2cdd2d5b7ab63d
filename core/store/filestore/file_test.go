package filestore_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/internal/bulk"
)

// edit changes the bbolt database at path.
func edit(t *testing.T, path string, options *bbolt.Options, change func(*bbolt.Tx) error) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, options)
	check(t, err)
	check(t, errors.Join(db.Update(change), db.Close()))
}

// wantRefused checks that the file does not open, and is left as it is.
func wantRefused(t *testing.T, path string, config filestore.Config, why string) {
	t.Helper()
	check(t, os.Chmod(path, 0o644))
	before := read(t, path)
	mode := modeOf(t, path)
	for range 2 { // The first must not keep the lock.
		if _, err := filestore.Open(path, config); err == nil || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), path) {
			t.Fatalf("Open of %d bytes: %v, want an error with the path and %q", len(before), err, why)
		}
	}
	if !bytes.Equal(before, read(t, path)) || modeOf(t, path) != mode {
		t.Error("the file has been changed")
	}
}

func modeOf(t *testing.T, path string) os.FileMode {
	info, err := os.Stat(path)
	check(t, err)
	return info.Mode()
}

// used returns a service that has stopped, with several saves in its file.
func used(t *testing.T, config filestore.Config) *service {
	s := start(t, newPath(t), config, daily)
	for round := range 3 {
		s.store.StopSaver() // The file's layout must not depend on the machine's speed.
		s.crowd(400*round, 400*(round+1))
		for i := range 20 {
			check(t, s.Deny(t.Context(), "user:denied"+strconv.Itoa(20*round+i), 0))
		}
		s = s.restart()
	}
	s.stop()
	return s
}

func TestAnotherProgramsFileIsRefused(t *testing.T) {
	for _, text := range []string{"\n", "rules: []\n", "SQLite format 3\x00" + strings.Repeat("\x00", 32752)} {
		path := newPath(t)
		write(t, path, []byte(text))
		wantRefused(t, path, filestore.Config{}, "not one of Sluice's")
	}
	for _, options := range []*bbolt.Options{nil, {NoFreelistSync: true}} { // bbolt adds a list to the second as it opens.
		path := newPath(t)
		edit(t, path, options, func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("keys")); return err })
		wantRefused(t, path, filestore.Config{}, "not one of Sluice's")
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	s := used(t, filestore.Config{})
	edit(t, s.path, nil, func(tx *bbolt.Tx) error { return tx.Bucket([]byte("sluice")).Put([]byte("format"), []byte("2")) })
	wantRefused(t, s.path, s.config, "format 2, from a later release")
}

func TestAnotherSecretIsRefused(t *testing.T) {
	s := used(t, filestore.Config{Secret: []byte("one")})
	wantRefused(t, s.path, filestore.Config{Secret: []byte("two")}, "Config.Secret")
	wantRefused(t, s.path, filestore.Config{}, "Config.Secret")
}

func TestABadPathIsRefused(t *testing.T) {
	dir := t.TempDir()
	for path, why := range map[string]string{"": "the path is empty", dir: "not a regular file", filepath.Join(dir, "missing", "x"): "missing"} {
		if _, err := filestore.Open(path, filestore.Config{}); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("Open(%q): %v, want %q", path, err, why)
		}
	}
}

func TestATruncatedFileIsRefused(t *testing.T) {
	s := used(t, filestore.Config{})
	whole := read(t, s.path)
	for _, size := range []int{20, 100, 4096, 8192, 16384, 20480, len(whole) / 2, len(whole) - 1} {
		write(t, s.path, whole[:size])
		wantRefused(t, s.path, s.config, "damaged: it has been cut short")
	}
}

func TestAMissingEntryIsNoticed(t *testing.T) {
	for _, bucket := range []string{"keys", "overrides", "recent"} {
		s := used(t, filestore.Config{})
		edit(t, s.path, nil, func(tx *bbolt.Tx) error {
			cursor := tx.Bucket([]byte(bucket)).Cursor()
			cursor.Last()
			return cursor.Delete()
		})
		wantRefused(t, s.path, s.config, "damaged")
	}
}

// A byte that is changed must give an error, unless nothing depends on it.
func TestChangedBytesNeverLoadWrongCounts(t *testing.T) {
	t.Parallel()
	s := used(t, filestore.Config{})
	whole, page := bytes.TrimRight(read(t, s.path), "\x00"), os.Getpagesize()
	size := len(read(t, s.path))
	random, refused, tries := rand.New(rand.NewPCG(1, 2)), 0, bulk.Size(500, 40)
	for range tries {
		data := append(bytes.Clone(whole), make([]byte, size-len(whole))...)
		at := random.IntN(len(whole))
		if random.IntN(4) > 0 { // Most of a page's structure is at its start.
			at = at/page*page + random.IntN(80)
		}
		data[at] ^= byte(1 + random.IntN(255))
		write(t, s.path, data)
		store, err := filestore.Open(s.path, s.config)
		if err != nil {
			refused++
			if !errors.Is(err, filestore.ErrDamaged) && !strings.Contains(err.Error(), "overwritten") && !strings.Contains(err.Error(), "later release") {
				t.Errorf("byte %d: %v", at, err)
			}
			if !bytes.Equal(data, read(t, s.path)) {
				t.Errorf("byte %d: the file has been changed", at)
			}
			continue
		}
		limiter, err := core.New(core.Config{Store: store})
		check(t, err)
		overrides, err := limiter.Overrides(t.Context())
		if keys := store.Stats().Keys; keys != 1200 || len(overrides) != 60 || err != nil {
			t.Errorf("byte %d: %d keys and %d overrides, %v; want 1200 and 60", at, keys, len(overrides), err)
		}
		check(t, store.Close())
	}
	if refused == 0 {
		t.Errorf("none of %d files was refused", tries)
	}
}

func TestAChangedCountIsNoticed(t *testing.T) {
	s := used(t, filestore.Config{})
	data := read(t, s.path)
	write(t, s.path, bytes.ReplaceAll(data, []byte("\xf0\x3f"), []byte("\x00\x40"))) // 1.0 becomes 2.0.
	wantRefused(t, s.path, s.config, "damaged")
}

func TestAFileThatGoesWhileOpenIsReported(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let it go.")
	}
	for name, spoil := range map[string]func(string) error{
		"removed":   os.Remove,
		"replaced":  func(path string) error { return errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o600)) },
		"truncated": func(path string) error { return os.Truncate(path, 0) },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := start(t, newPath(t), filestore.Config{}, daily)
			check(t, spoil(s.path))
			s.send("ada", 1)
			time.Sleep(20 * time.Minute)
			s.wantUsed("daily", "ada", 1)
			if lines := strings.Count(s.log.String(), "cannot be saved"); lines == 0 || lines > 25 || s.store.Close() == nil {
				t.Errorf("%s: %d lines in the log in 20 minutes, or no error from Close", name, lines)
			}
		})
	}
}

func TestOnlyTheOwnerMayRead(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such mode.")
	}
	made, empty := newPath(t), newPath(t)
	check(t, os.WriteFile(empty, nil, 0o644))
	copied := used(t, filestore.Config{}).path
	check(t, os.Chmod(copied, 0o666))
	for _, path := range []string{made, empty, copied} {
		if open(t, path, filestore.Config{}); modeOf(t, path) != 0o600 {
			t.Errorf("the mode is %v", modeOf(t, path))
		}
	}
}

func TestTheFileHasNoClientInClear(t *testing.T) {
	const name = "ada@example.com"
	for _, secret := range []string{"", "a secret"} {
		path := newPath(t)
		s := start(t, path, filestore.Config{Secret: []byte(secret)}, daily)
		var digest [16]byte
		s.Observe(func(d core.Decision) { digest = d.Key })
		s.send(name, 1)
		check(t, s.SetLimit(t.Context(), "daily", user(name), core.Unlimited(), 0))
		check(t, s.Ban(core.WithOperator(t.Context(), "kim", ""), "daily", user("b"+name), time.Hour))
		s.stop()
		data := read(t, path)
		if bytes.Contains(data, []byte(name[:7])) || bytes.Contains(data, []byte("a secret")) {
			t.Errorf("with the secret %q, the file has the client or the secret", secret)
		}
		if got := bytes.Contains(data, digest[:]); got != (secret == "") {
			t.Errorf("with the secret %q, that the file has the client's digest is %v", secret, got)
		}
	}
}
