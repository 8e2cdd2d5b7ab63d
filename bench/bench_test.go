package main

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/pgtest"
	"github.com/sluice/sluice/internal/redistest"
)

// small returns a run that is over in seconds, and whose times mean nothing.
func small(out io.Writer) *bench {
	return &bench{
		sections: sectionNames(), rounds: 1, duration: time.Millisecond, out: out, progressOut: io.Discard,
		clients: 200, setUpClients: 200, manyKeys: 1000, redisKeys: 20, callers: 8, lapSize: 2, maxBytes: 64 << 10, redisTimeout: time.Minute,
	}
}

func TestARunCoversEveryTarget(t *testing.T) {
	redistest.Start(t).Kill() // to skip or fail without Redis, as all tests do
	var out strings.Builder
	b := small(&out)
	b.svg, b.profile = filepath.Join(t.TempDir(), "plot.svg"), filepath.Join(t.TempDir(), "cpu.prof")
	if err := b.run(t.Context()); errors.Is(err, pgtest.ErrNotInstalled) && os.Getenv("SLUICE_REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	tables, targets, _ := strings.Cut(out.String(), "## Targets")
	for _, c := range contestants {
		if !strings.Contains(tables, "| "+c.name+" |") {
			t.Errorf("no table has %s", c.name)
		}
	}
	for text, want := range map[string]int{
		"| Time added": 12, "| Allocations added": 12, "| Memory for each key": 2, "| A decision at": 2,
		"store full": 4, "| Longest pause": 2, "| Redis, ": 6, "at most 1 | 1.00 | met": 1,
		"| Set-up: ": 13, "| Topology: ": 8, "| Advance: ": 6, "| PostgreSQL, ": 4,
	} {
		if got := strings.Count(targets, text); got != want {
			t.Errorf("%d targets have %q, want %d:%s", got, text, want, targets)
		}
	}
	if _, err := exec.LookPath("valgrind"); err == nil && strings.Count(targets, "| Instructions in Redis") != 3 {
		t.Errorf("valgrind is installed, and the instructions are not counted:%s", targets)
	}
	if !strings.Contains(tables, "| redis_rate | 3.00 |") {
		t.Errorf("three calls do not count as three round trips:\n%s", tables)
	}

	svg, err := os.ReadFile(b.svg)
	if err != nil {
		t.Fatal(err)
	}
	var picture struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal(svg, &picture); err != nil || !slices.Contains(picture.Texts, redisRate.name) || !slices.Contains(picture.Texts, echoOwn.name) {
		t.Errorf("the plot has the texts %q: %v", picture.Texts, err)
	}
	if info, err := os.Stat(b.profile); err != nil || info.Size() == 0 {
		t.Errorf("no profile: %v", err)
	}
}

// altered returns sethvargo with a fault.
func altered(fault func(e *entry)) *contestant {
	return &contestant{name: "faulty", header: sethvargo.header, inMemory: func(n int) (*entry, error) {
		e, err := sethvargo.inMemory(n)
		if err == nil {
			fault(e)
		}
		return e, err
	}}
}

func TestFaultyMiddlewareIsCaught(t *testing.T) {
	before := func(f func(http.ResponseWriter, *http.Request)) func(http.Handler) http.Handler {
		return func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				f(w, r)
				next.ServeHTTP(w, r)
			})
		}
	}
	for want, c := range map[string]*contestant{
		"has no X-RateLimit-Remaining": altered(func(e *entry) { e.std = nil }),
		"status 200, want 429": altered(func(e *entry) {
			e.std = before(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(sethvargo.header, "1") })
		}),
		"status 429, want 200": altered(func(e *entry) {
			limit, oneKey := e.std, before(func(_ http.ResponseWriter, r *http.Request) { r.RemoteAddr = "192.0.2.1:1" })
			e.std = func(next http.Handler) http.Handler { return oneKey(limit(next)) }
		}),
	} {
		for _, r := range routers {
			if _, err := small(nil).requestTurn(c, r, 1); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", r.name, err, want)
			}
		}
	}
}

func TestAStoreThatForgetsIsCaught(t *testing.T) {
	c := altered(func(e *entry) {
		decide, calls := e.decide, 0
		e.decide = func(c client) (bool, error) {
			if calls++; calls <= 500 {
				return true, nil
			}
			return decide(c)
		}
	})
	if _, err := small(nil).atSize(c, 1000); err == nil || !strings.Contains(err.Error(), "wrong verdict") {
		t.Errorf("got %v, want a wrong verdict", err)
	}
}

func TestCountingInMemoryDoesNotPassForRedis(t *testing.T) {
	server := redistest.Start(t)
	b := small(nil)
	b.redisTimeout = 50 * time.Millisecond
	e, err := sluiceBucket.onRedis(b, server.Client(t), 3)
	if err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if err := e.expectLeft(sluiceBucket.client(0), 3); err != nil {
		t.Error(err)
	}
	if err := e.close(); err == nil || !strings.Contains(err.Error(), "made in memory") {
		t.Errorf("got %v, want word of the outage", err)
	}
}

func TestRoundsInterleaveAndGiveMedians(t *testing.T) {
	b := small(nil)
	b.rounds = 3
	x, y := &contestant{name: "x"}, &contestant{name: "y"}
	order, values := "", []float64{9, 20, 900, 1, 2, 10}
	got, err := b.interleave(t.Context(), "", []*contestant{x, y}, func(c *contestant) (figures, error) {
		order += c.name
		return figures{nanos: values[len(order)-1]}, nil
	})
	if err != nil || order != "xyyxxy" || got.get(x, nanos) != 2 || got.get(y, nanos) != 20 || !math.IsNaN(got.get(x, allocs)) {
		t.Errorf("got %v and %v, in the order %s", got, err, order)
	}
	if got := median([]float64{4, 1, 100, 2}); got != 3 {
		t.Errorf("the median of four is %v, want 3", got)
	}
}

func TestTargetsAreJudgedAgainstTheBestPeerWithHeaders(t *testing.T) {
	var out strings.Builder
	r := &report{out: &out}
	got := results{
		sluiceBucket.name: {nanos: 200, allocs: 3}, sluiceWindow.name: {nanos: 600, allocs: 3.5},
		echoOwn.name: {nanos: 100}, sethvargo.name: {nanos: 900}, ulule.name: {nanos: 800},
	}
	r.requestTargets("Echo", got.column(nanos), got.column(allocs))
	r.printTargets()
	for _, want := range []string{
		"2 of 4 are met",
		"(against ulule) | Sluice, token bucket | at least 2.5× less; aim for 4 | 4.00× less | met, and the aim |",
		"| 1.33× less | **missed** |", "| 3.00 | met |", "| 3.50 | **missed** |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:%s", want, &out)
		}
	}
}

func TestBadFlags(t *testing.T) {
	for want, spoil := range map[string]func(*bench){
		`there is no "disk"`: func(b *bench) { b.sections = []string{"disk"} },
		"-rounds":            func(b *bench) { b.rounds = 0 },
		"-only":              func(b *bench) { b.only = "nobody" },
		"-svg":               func(b *bench) { b.sections, b.svg = []string{"http"}, "plot.svg" },
	} {
		b := small(io.Discard)
		spoil(b)
		if err := b.run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
