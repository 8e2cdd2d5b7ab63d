package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Each format takes an address, a time, a method, a target and a status.
var formats = map[string]struct{ line, layout string }{
	"combined": {`%s - - [%s] "%s %s HTTP/1.1" %d 5120 "https://example.com/" "` + agent + `"`, "02/Jan/2006:15:04:05 -0700"},
	"nginx": {`{"remote_addr":"%s","remote_user":"","time_iso8601":"%s","request":"%s %s HTTP/1.1","status":"%d",` +
		`"body_bytes_sent":"5120","request_time":"0.012","http_referer":"https://example.com/","http_user_agent":"` + agent + `"}`, time.RFC3339},
	"caddy": {`{"level":"info","ts":%[2]s,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"%[1]s",` +
		`"remote_port":"41342","client_ip":"%[1]s","proto":"HTTP/2.0","method":"%[3]s","host":"example.com","uri":"%[4]s",` +
		`"headers":{"User-Agent":["` + agent + `"],"Accept":["*/*"],"Accept-Encoding":["gzip, br"]}},"bytes_read":0,"user_id":"",` +
		`"duration":0.000929675,"size":5120,"status":%[5]d,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html"]}}`, ""},
}

const agent = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"

const (
	oneRule    = `rules: [{name: site, limit: 10/1m}]`
	threeRules = `rules:
  - {name: site, limit: 10/1m}
  - {name: api, routes: [/api/*], except: [/api/health], strategy: token-bucket, limit: 100/1m, burst: 20}
  - {name: login, routes: [POST /login], limit: 5/15m, refund: [2xx], ban: 1h}`
)

// writeTraffic writes 200 requests a second, each up to 30 seconds late. They
// come from 10,000 clients at a time, of whom one is replaced every so many lines.
func writeTraffic(w io.Writer, format string, lines, replaceEvery int) {
	f, random, out := formats[format], rand.New(rand.NewPCG(1, 1)), bufio.NewWriter(w)
	defer out.Flush()
	for i := range lines {
		at := time.Unix(1_770_000_000, 0).UTC().Add(time.Duration(i)*5*time.Millisecond - time.Duration(random.IntN(30_000))*time.Millisecond)
		when := at.Format(f.layout)
		if f.layout == "" {
			when = fmt.Sprintf("%.6f", float64(at.UnixMicro())/1e6)
		}
		client := i/replaceEvery + random.IntN(1+random.IntN(10_000))
		method, target, status := "GET", fmt.Sprint("/api/items/", random.IntN(1000), "?page=2"), 200
		if random.IntN(20) == 0 {
			method, target, status = "POST", "/login", 200+201*random.IntN(2)
		}
		fmt.Fprintf(out, f.line+"\n", fmt.Sprintf("11.%d.%d.%d", client>>16, client>>8&255, client&255), when, method, target, status)
	}
}

func benchReplay(b *testing.B, policy string, log io.Reader, lines int) {
	var out strings.Builder
	if code := run([]string{"replay", "--json", policy}, log, &out, &out); code != 0 || !strings.Contains(out.String(), fmt.Sprintf(`"requests": %d,`, lines)) {
		b.Fatalf("exit code %d\n%s", code, &out)
	}
}

func BenchmarkReplay(b *testing.B) {
	const lines = 1_000_000
	for _, name := range []string{"combined", "combined.gz", "nginx", "caddy"} {
		b.Run(name, func(b *testing.B) {
			var log bytes.Buffer
			if format, zipped := strings.CutSuffix(name, ".gz"); zipped {
				w := gzip.NewWriter(&log)
				writeTraffic(w, format, lines, 100)
				w.Close()
			} else {
				writeTraffic(&log, format, lines, 100)
			}
			// The log is read from a file, as on the heap it would put off every collection.
			path := write(b, "access.log", log.String())
			for rules, text := range []string{1: oneRule, 3: threeRules} {
				if text == "" {
					continue
				}
				b.Run(fmt.Sprint("rules=", rules), func(b *testing.B) {
					policy := write(b, "limits.yaml", text)
					for b.Loop() {
						benchReplay(b, policy, open(b, path), lines)
					}
					b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "lines/s")
				})
			}
		})
	}
}

// A heapWatcher notes the most memory in use, after every 16 MiB that is read.
type heapWatcher struct {
	io.Reader
	read int
	most uint64
}

func (h *heapWatcher) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	if h.read += n; h.read >= 16<<20 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		h.read, h.most = 0, max(h.most, stats.HeapAlloc)
	}
	return n, err
}

// BenchmarkMemory shows that memory does not follow the length of the log, nor
// the number of clients that have come and gone.
func BenchmarkMemory(b *testing.B) {
	for _, c := range []struct {
		name         string
		replaceEvery int
	}{{"same", 1 << 30}, {"passing", 5}} {
		for _, lines := range []int{1_000_000, 10_000_000} {
			b.Run(fmt.Sprintf("clients=%s/lines=%d", c.name, lines), func(b *testing.B) {
				var heap heapWatcher
				policy := write(b, "limits.yaml", oneRule)
				for b.Loop() {
					r, w := io.Pipe()
					go func() {
						writeTraffic(w, "combined", lines, c.replaceEvery)
						w.Close()
					}()
					heap.Reader = r
					benchReplay(b, policy, &heap, lines)
				}
				b.ReportMetric(float64(heap.most)/(1<<20), "live-MiB")
			})
		}
	}
}
