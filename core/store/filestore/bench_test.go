//go:build linux || darwin

package filestore_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/filestore"
	"github.com/sluice/sluice/core/store/memstore"
)

// cpuTime returns the process's, which includes the saver's and depends little on other programs.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// traffic returns a function that makes n requests, for each of the clients in turn. They
// are counted by address, or by a user's name if that has a prefix.
func traffic(b *testing.B, s store.Store, clients int, prefix string) func(n int) {
	limiter, err := core.New(core.Config{Store: s})
	check(b, err)
	rule := core.Rule{Name: "r", Limit: core.FixedWindow(1e12, 24*time.Hour)}
	var names []string
	if prefix != "" {
		rule.Key = core.ByUser()
		for i := range clients {
			names = append(names, fmt.Sprintf("%s%06d", prefix, i))
		}
	}
	gate, err := limiter.Gate(rule)
	check(b, err)
	request, next := new(core.Request), 0
	return func(n int) {
		for range n {
			next = (next + 1) % clients
			var ip [4]byte
			binary.BigEndian.PutUint32(ip[:], 11<<24+uint32(next))
			if request.IP = netip.AddrFrom4(ip); names != nil {
				request.User = names[next]
			}
			pass, _ := gate.Enter(context.Background(), request)
			if pass.Done(200); !pass.Allowed {
				b.Fatal(pass.Err())
			}
		}
	}
}

// The stores take turns. A turn on the file ends with a save, which is timed apart.
func BenchmarkDecision(b *testing.B) {
	const turn = 200_000
	for _, c := range []struct {
		name    string
		clients int
		prefix  string
	}{
		{"1 address", 1, ""}, {"100000 addresses", 100_000, ""}, {"1000000 addresses", 1_000_000, ""},
		{"1 name of 36 bytes", 1, strings.Repeat("x", 30)}, {"1 name of 100 bytes", 1, strings.Repeat("x", 94)},
		{"1 name of 1000 bytes", 1, strings.Repeat("x", 994)},
	} {
		b.Run(c.name, func(b *testing.B) {
			file := open(b, newPath(b), filestore.Config{})
			save := file.StopSaver()
			inMemory, inFile := traffic(b, memstore.New(memstore.Config{}), c.clients, c.prefix), traffic(b, file, c.clients, c.prefix)
			inMemory(c.clients)
			inFile(c.clients)
			check(b, save())
			var spent [3]time.Duration
			for b.Loop() {
				runtime.GC()
				for i, work := range []func(){func() { inMemory(turn) }, func() { inFile(turn) }, func() { check(b, save()) }} {
					before := cpuTime(b)
					work()
					spent[i] += cpuTime(b) - before
				}
			}
			for i, unit := range []string{"memory-ns", "file-ns", "save-ns"} {
				b.ReportMetric(float64(spent[i])/float64(b.N*turn), unit)
			}
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "file/memory")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func BenchmarkSave(b *testing.B) {
	for _, c := range [][2]int{{1000, 1000}, {1_000_000, 1000}, {1_000_000, 100_000}} {
		keys, changed := c[0], c[1]
		b.Run(fmt.Sprintf("%d of %d keys", changed, keys), func(b *testing.B) {
			s := open(b, newPath(b), filestore.Config{})
			save, send := s.StopSaver(), traffic(b, s, keys, "")
			send(keys)
			check(b, save())
			runtime.GC()
			written, spent := s.Written(), time.Duration(0)
			for b.Loop() {
				send(changed)
				before := cpuTime(b)
				check(b, save())
				spent += cpuTime(b) - before
			}
			b.ReportMetric(spent.Seconds()*1000/float64(b.N), "cpu-ms/save")
			b.ReportMetric(float64(s.Written()-written)/1000/float64(b.N), "kB/save")
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	const keys = 1_000_000
	for _, times := range []int{1, 2} { // A third would start a compaction.
		b.Run(fmt.Sprintf("a million keys saved %d times", times), func(b *testing.B) {
			path := newPath(b)
			s := open(b, path, filestore.Config{})
			save, send := s.StopSaver(), traffic(b, s, keys, "")
			for range times {
				send(keys)
				check(b, save())
			}
			check(b, s.Close())
			var spent time.Duration
			for b.Loop() {
				before := cpuTime(b)
				s = open(b, path, filestore.Config{})
				spent += cpuTime(b) - before
				if got := s.Stats().Keys; got != keys {
					b.Fatalf("%d keys", got)
				}
				check(b, s.Close())
			}
			b.ReportMetric(spent.Seconds()/float64(b.N), "cpu-s/open")
			b.ReportMetric(float64(len(read(b, path)))/1e6, "MB")
		})
	}
}
