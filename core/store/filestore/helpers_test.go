package filestore_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/internal/logtest"
)

var daily = core.Rule{Name: "daily", Key: core.ByUser(), Limit: core.FixedWindow(1e9, 24*time.Hour)}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "sluice.db") }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, path string, config filestore.Config) *filestore.Store {
	t.Helper()
	s, err := filestore.Open(path, config)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // A test that cares has closed it already.
	return s
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func write(t testing.TB, path string, data []byte) {
	t.Helper()
	check(t, os.WriteFile(path, data, 0o600))
}

func user(name string) *core.Request { return &core.Request{User: name} }

// A service is one run of a program with a file store.
type service struct {
	*core.Limiter
	t      testing.TB
	path   string
	config filestore.Config
	store  *filestore.Store
	gate   *core.Gate
	log    logtest.Buffer
	warned int
}

func start(t testing.TB, path string, config filestore.Config, rules ...core.Rule) *service {
	t.Helper()
	s := &service{t: t, path: path, config: config, store: open(t, path, config)}
	var err error
	s.Limiter, err = core.New(core.Config{
		Store: s.store, Logger: slog.New(slog.NewTextHandler(&s.log, nil)),
		OnWarn: func(context.Context, core.Warning) { s.warned++ },
	})
	check(t, err)
	s.gate, err = s.Gate(rules...)
	check(t, err)
	return s
}

func (s *service) stop() {
	s.t.Helper()
	check(s.t, s.store.Close())
}

func (s *service) restart() *service {
	s.t.Helper()
	s.stop()
	return start(s.t, s.path, s.config, s.gate.Rules()...)
}

// afterKill returns the service that would start if this one were killed between two saves.
func (s *service) afterKill() *service {
	s.t.Helper()
	path := newPath(s.t)
	write(s.t, path, read(s.t, s.path))
	return start(s.t, path, s.config, s.gate.Rules()...)
}

// send makes n requests, and returns how many are allowed.
func (s *service) send(name string, n int) (allowed int) {
	for range n {
		pass, err := s.gate.Enter(context.Background(), user(name))
		if pass.Done(200); err == nil && pass.Allowed {
			allowed++
		}
	}
	return allowed
}

// crowd makes a request for each of the users with a number in [from, to).
func (s *service) crowd(from, to int) {
	for i := from; i < to; i++ {
		s.send(strconv.Itoa(i), 1)
	}
}

func (s *service) peek(rule, name string) core.Usage {
	s.t.Helper()
	usage, err := s.Peek(context.Background(), rule, user(name))
	check(s.t, err)
	return usage
}

func (s *service) wantUsed(rule, name string, want int64) {
	s.t.Helper()
	if got := s.peek(rule, name).Used; got != want {
		s.t.Errorf("%s has used %d of %s, want %d", name, got, rule, want)
	}
}
