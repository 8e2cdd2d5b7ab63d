// Command cpu overloads a real server whose handlers are bound by the CPU, with and
// without an adaptive limit. The server is a child process on one core, and the client
// is an open loop on loopback. It takes half a minute, and needs two idle cores.
package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/bench/internal/process"
	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

const (
	deadline       = time.Second
	hashes         = 400 // of 8 KiB in each request: a few milliseconds
	maxConnections = 4000
)

func main() {
	serveAt := flag.String("serve", "", "be the server, at this `address`")
	limited := flag.Bool("adaptive", false, "with -serve: mount an adaptive limit")
	length := flag.Duration("duration", 8*time.Second, "the length of each load")
	flag.Parse()
	if *serveAt != "" {
		log.Fatal(serve(*serveAt, *limited))
	}
	if err := compare(*length); err != nil {
		log.Fatal(err)
	}
}

func serve(addr string, limited bool) error {
	runtime.GOMAXPROCS(1)
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var block [8 << 10]byte
		for range hashes {
			sum := sha256.Sum256(block[:])
			copy(block[:], sum[:])
		}
		fmt.Fprintf(w, "%x\n", block[:8])
	})
	if limited {
		limiter, err := core.New(core.Config{Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		handler = chilimit.New(limiter, core.Rule{Name: "overload", Limit: core.Adaptive()})(handler)
	}
	return http.ListenAndServe(addr, handler)
}

func compare(length time.Duration) error {
	var capacity float64
	if _, err := withServer(false, func(c *client) {
		for range 4 { // other processes can only make it seem lower
			capacity = max(capacity, c.capacity(time.Second))
		}
	}); err != nil {
		return err
	}
	fmt.Printf("Capacity: %.0f requests a second.\n\n| Limit | Load | In time, of capacity | Refused | Late or failed | Median | Server busy |\n|---|---|---|---|---|---|---|\n", capacity)
	var missed error
	for _, c := range []struct {
		name    string
		limited bool
		load    float64
	}{{"None", false, 2}, {"Adaptive", true, 2}, {"Adaptive", true, 0.3}} {
		var t *tally
		busy, err := withServer(c.limited, func(client *client) { t = client.load(c.load*capacity, length) })
		if err != nil {
			return err
		}
		goodput := 100 * float64(len(t.latencies)) / (capacity * length.Seconds())
		fmt.Printf("| %s | %.1fx | %.1f%% | %d | %d | %v | %.0f%% |\n", c.name, c.load, goodput, t.refused, t.failed, t.median().Round(100*time.Microsecond), 100*busy)
		if c.limited && (c.load > 1 && goodput < 85 || c.load < 1 && t.refused > 0) {
			missed = errors.New("missed the target: 85% of capacity in time at 2x, and none refused at 0.3x")
		}
	}
	return missed
}

// withServer calls f with a client of a new server, and returns the share of a core that
// this has used. In overload, less than all of one means that other processes took the rest.
func withServer(limited bool, f func(*client)) (busy float64, _ error) {
	program, err := os.Executable()
	if err != nil {
		return 0, err
	}
	addr, err := process.FreeAddr()
	if err != nil {
		return 0, err
	}
	server, err := process.Start(context.Background(), addr, program, "-serve", addr, fmt.Sprint("-adaptive=", limited))
	if err != nil {
		return 0, err
	}
	c := &client{addr: addr, idle: make(chan *connection, maxConnections), busy: make(chan struct{}, maxConnections)}
	start := time.Now()
	f(c)
	took := time.Since(start)
	server.Stop()
	close(c.idle)
	for conn := range c.idle {
		conn.Close()
	}
	return server.CPU.Seconds() / took.Seconds(), nil
}

// A client sends each request on an idle connection, or else a new one.
type client struct {
	addr string
	idle chan *connection
	busy chan struct{} // has an element for each request in progress
}

type connection struct {
	net.Conn
	reader *bufio.Reader
}

// get returns the status of one request, which must be answered by the time given.
func (c *client) get(by time.Time) (status int, err error) {
	select {
	case c.busy <- struct{}{}:
		defer func() { <-c.busy }()
	default:
		return 0, errors.New("too many connections")
	}
	var conn *connection
	select {
	case conn = <-c.idle:
	default:
		raw, err := (&net.Dialer{Deadline: by}).Dial("tcp", c.addr)
		if err != nil {
			return 0, err
		}
		conn = &connection{raw, bufio.NewReader(raw)}
	}
	if status, err = conn.get(by); err != nil {
		conn.Close()
	} else {
		c.idle <- conn
	}
	return status, err
}

func (c *connection) get(by time.Time) (status int, _ error) {
	if err := c.SetDeadline(by); err != nil {
		return 0, err
	}
	if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
		return 0, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close() // which reads it
}

// A tally is what came of some requests.
type tally struct {
	mu              sync.Mutex
	latencies       []time.Duration // of those that were served in time
	refused, failed int
}

// send counts one request, whose latency runs from when it was due.
func (t *tally) send(c *client, due time.Time) {
	status, err := c.get(due.Add(deadline))
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		t.failed++
	case status == http.StatusOK:
		t.latencies = append(t.latencies, time.Since(due))
	default:
		t.refused++
	}
}

func (t *tally) median() time.Duration {
	if len(t.latencies) == 0 {
		return 0
	}
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)/2]
}

// capacity returns the requests a second that a few callers get, each waiting for its last.
func (c *client) capacity(length time.Duration) float64 {
	var t tally
	var wg sync.WaitGroup
	start := time.Now()
	for range 4 {
		wg.Go(func() {
			for time.Since(start) < length {
				t.send(c, time.Now())
			}
		})
	}
	wg.Wait()
	return float64(len(t.latencies)) / time.Since(start).Seconds()
}

// load sends Poisson arrivals at the rate, whatever becomes of them.
func (c *client) load(rate float64, length time.Duration) *tally {
	t := new(tally)
	var wg sync.WaitGroup
	for start, at := time.Now(), time.Duration(0); at < length; at += time.Duration(rand.ExpFloat64() / rate * float64(time.Second)) {
		due := start.Add(at)
		time.Sleep(time.Until(due))
		wg.Go(func() { t.send(c, due) })
	}
	wg.Wait()
	return t
}
