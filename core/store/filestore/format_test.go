package filestore_test

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/filestore"
)

var newFixture = flag.String("fixture", "", "write a fixture of the present format to this new `file`")

var (
	fixtureConfig = filestore.Config{Secret: []byte("fixture"), Now: func() time.Time { return time.Date(2030, 5, 17, 12, 0, 0, 0, time.UTC) }}
	fixtureRules  = []core.Rule{
		{Name: "sliding", Key: core.ByUser(), Limit: core.SlidingWindow(100, time.Hour)},
		{Name: "fixed", Key: core.ByUser(), Limit: core.FixedWindow(100, time.Hour)},
		{Name: "monthly", Key: core.ByUser(), Limit: core.Calendar(100, core.Month, time.UTC)},
		{Name: "bucket", Key: core.ByUser(), Limit: core.TokenBucket(100, time.Hour)},
		{Name: "ip", Limit: core.FixedWindow(100, time.Hour)},
	}
	// Their keys take from one block of the digest to more than a segment.
	fixtureUsers = []string{"a", "ada", "ada@example.com", strings.Repeat("long ", 300)}
	fixtureIP    = netip.MustParseAddr("192.0.2.1")
)

func writeFixture(t *testing.T, to string) {
	s := start(t, newPath(t), fixtureConfig, fixtureRules...)
	for i, name := range fixtureUsers {
		for range i + 1 {
			_, err := s.gate.Enter(t.Context(), &core.Request{User: name, IP: fixtureIP})
			check(t, err)
		}
	}
	check(t, s.Ban(t.Context(), "fixed", user("bob"), time.Hour))
	check(t, s.SetLimit(t.Context(), "monthly", user("ada"), core.Calendar(500, core.Month, time.UTC), time.Hour))
	check(t, s.Deny(t.Context(), "user:eve", 0))
	s.stop()
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(read(t, s.path))
	check(t, err)
	check(t, w.Close())
	write(t, to, zipped.Bytes())
}

// The fixture was written by the first release with this format, and never changes.
func TestFormat1KeepsOpening(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, *newFixture)
	}
	r, err := gzip.NewReader(bytes.NewReader(read(t, "testdata/format1.db.gz")))
	check(t, err)
	data, err := io.ReadAll(r)
	check(t, err)
	path := newPath(t)
	write(t, path, data)

	s := start(t, path, fixtureConfig, fixtureRules...)
	for _, rule := range fixtureRules[:4] {
		for i, name := range fixtureUsers {
			s.wantUsed(rule.Name, name, int64(i+1))
		}
	}
	if usage, err := s.Peek(t.Context(), "ip", &core.Request{IP: fixtureIP}); err != nil || usage.Used != 10 {
		t.Errorf("the address has used %d, %v; want 10", usage.Used, err)
	}
	if got, want := s.peek("fixed", "bob").BannedUntil, fixtureConfig.Now().Add(time.Hour); !got.Equal(want) {
		t.Errorf("the ban ends at %v, want %v", got, want)
	}
	if s.peek("monthly", "ada").Capacity != 500 || !s.peek("monthly", "eve").Denied {
		t.Error("the override or the denial is lost")
	}
	if changes, err := s.Changes(t.Context()); err != nil || len(changes) != 2 {
		t.Errorf("the changes are %+v, %v; want the override and the denial", changes, err)
	}
}
