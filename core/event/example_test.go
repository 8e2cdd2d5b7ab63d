package event_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
)

// In a handler, the handshake is ginlimit.Request(c) or its kin.
var handshake = &core.Request{IP: netip.MustParseAddr("192.0.2.1")}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	limiter := must(core.New(core.Config{}))
	gate := must(limiter.Gate(core.Rule{Name: "say", Events: []string{"say"}, Limit: core.SlidingWindow(2, time.Hour)}))
	sockets := must(event.New(event.Config{Events: gate, CloseAfter: 2}))

	guard := must(sockets.Open(handshake, func(code int, reason string) { fmt.Println("close", code, reason) }))
	defer guard.Close()
	reply := func(r event.Refusal) { fmt.Println("refused by", r.Rule) }
	for _, text := range []string{"one", "two", "three", "four", "five"} {
		_ = guard.Do(event.Event{Name: "say", Reply: reply}, func(context.Context) error {
			fmt.Println(text)
			return nil
		})
	}
	// Output:
	// one
	// two
	// refused by say
	// refused by say
	// close 1008 too many refused events
}

func ExampleSize() {
	limiter := must(core.New(core.Config{}))
	gate := must(limiter.Gate(core.Rule{Name: "bytes", Limit: core.TokenBucket(1000, time.Minute), Cost: event.Size}))
	guard := must(must(event.New(event.Config{Events: gate})).Open(handshake, nil))
	defer guard.Close()

	reply := func(r event.Refusal) { _ = json.NewEncoder(os.Stdout).Encode(r) }
	_ = guard.Do(event.Event{Name: "upload", Size: 2000, Reply: reply}, func(context.Context) error { return nil })
	// Output:
	// {"event":"upload","error":"This request can never fit within the limit.","reason":"never_fits","rule":"bytes"}
}

func ExampleGuard_Go() {
	limiter := must(core.New(core.Config{}))
	gate := must(limiter.Gate(core.Rule{Name: "search", Limit: core.Concurrency(1), Key: core.ByConnection(), Timeout: 10 * time.Millisecond}))
	guard := must(must(event.New(event.Config{Events: gate})).Open(handshake, nil))
	defer guard.Close()

	sent := make(chan string)
	guard.Go(event.Event{Name: "search", Reply: func(r event.Refusal) { sent <- r.Message }}, func(ctx context.Context) error {
		<-ctx.Done()
		sent <- "Here is what was found so far."
		return nil
	})
	fmt.Println(<-sent)
	fmt.Println(<-sent)
	// Output:
	// The request took too long.
	// Here is what was found so far.
}

func ExampleSockets_Open() {
	limiter := must(core.New(core.Config{}))
	sockets := must(event.New(event.Config{
		Events:      must(limiter.Gate(core.Rule{Name: "events", Limit: core.TokenBucket(10, time.Second)})),
		Connections: must(limiter.Gate(core.Rule{Name: "open-sockets", Limit: core.Concurrency(1)})),
	}))
	first := must(sockets.Open(handshake, nil))
	defer first.Close()

	_, err := sockets.Open(handshake, nil)
	fmt.Println(event.RefusalOf(err).Rule)
	// Output: open-sockets
}

func ExampleListen() {
	limiter := must(core.New(core.Config{}))
	tcp := must(net.Listen("tcp", "127.0.0.1:0"))

	gate, err := limiter.Gate(
		core.Rule{Name: "open", Limit: core.Concurrency(1)},
		core.Rule{Name: "new", Limit: core.TokenBucket(10, time.Second)},
		core.Rule{Name: "service", Limit: core.Concurrency(10_000), Key: core.Global(), Local: true},
	)
	if err != nil {
		log.Fatal(err)
	}
	listener := event.Listen(tcp, gate)
	defer listener.Close()

	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, "hello")
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	for range 2 {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		defer conn.Close()
		fmt.Printf("%q\n", must(io.ReadAll(io.LimitReader(conn, 5))))
	}
	// Output:
	// "hello"
	// ""
}
