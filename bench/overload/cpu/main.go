// Command cpu overloads a real server whose handlers are bound by the CPU, with and
// without an adaptive limit. The server is a child process on one core, and the client
// is an open loop on loopback. It takes half a minute, and needs two idle cores.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"runtime"
	"time"

	"github.com/sluice/sluice/bench/internal/openloop"
	"github.com/sluice/sluice/bench/internal/process"
	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

// hashes is how often a request hashes 8 KiB, which takes a few milliseconds in all.
const hashes = 400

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
	if _, err := withServer(false, func(c *openloop.Client) {
		for range 4 { // other processes can only make it seem lower
			capacity = max(capacity, c.Capacity("/", 4, time.Second))
		}
	}); err != nil {
		return err
	}
	if capacity == 0 {
		return errors.New("the server answered no request in time")
	}
	fmt.Printf("Capacity: %.0f requests a second.\n\n| Limit | Load | In time, of capacity | Refused | Late or failed | Median | Server busy |\n|---|---|---|---|---|---|---|\n", capacity)
	var missed error
	for _, c := range []struct {
		name    string
		limited bool
		load    float64
	}{{"None", false, 2}, {"Adaptive", true, 2}, {"Adaptive", true, 0.3}} {
		var t *openloop.Tally
		busy, err := withServer(c.limited, func(client *openloop.Client) { t = client.Load(context.Background(), "/", c.load*capacity, length) })
		if err != nil {
			return err
		}
		goodput := 100 * float64(t.Served) / (capacity * length.Seconds())
		fmt.Printf("| %s | %.1fx | %.1f%% | %d | %d | %v | %.0f%% |\n", c.name, c.load, goodput, t.Refused, t.Failed, t.Median().Round(100*time.Microsecond), 100*busy)
		if c.limited && (c.load > 1 && goodput < 85 || c.load < 1 && t.Refused > 0) {
			missed = errors.New("missed the target: 85% of capacity in time at 2x, and none refused at 0.3x")
		}
	}
	return missed
}

// withServer calls f with a client of a new server, and returns the share of a core that
// this has used. In overload, less than all of one means that other processes took the rest.
func withServer(limited bool, f func(*openloop.Client)) (busy float64, _ error) {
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
	c := openloop.NewClient(addr)
	start := time.Now()
	f(c)
	took := time.Since(start)
	server.Stop()
	c.Close()
	return server.CPU.Seconds() / took.Seconds(), nil
}
