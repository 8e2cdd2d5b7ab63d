// Soak runs wrk against two replicas on one Redis, behind nginx, and restarts
// Redis midway. It fails if a replica's heap or goroutines grow, if a replica does
// not go back to Redis, or if a request gets anything but 200 or 429.
//
//	go run ./soak -duration 10m
//
// It needs wrk, nginx and redis-server on PATH. It starts them itself, on free
// loopback ports.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	samples     = 40
	connections = 32
	outage      = 2 * time.Second
)

func main() {
	duration := flag.Duration("duration", 10*time.Minute, "how long the load lasts; 30s or more")
	replica := flag.Bool("replica", false, "be a replica, with its address and Redis's as arguments; the soak starts these itself")
	flag.Parse()

	var err error
	switch {
	case *replica && flag.NArg() == 2:
		err = serveReplica(flag.Arg(0), flag.Arg(1))
	case *replica || flag.NArg() > 0 || *duration < 30*time.Second:
		flag.Usage()
		os.Exit(2)
	default:
		err = soak(duration.Truncate(time.Second))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func soak(duration time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var s site
	defer func() {
		if logs := s.stop(); err != nil {
			fmt.Fprint(os.Stderr, logs)
		}
	}()
	if err := s.start(ctx); err != nil {
		return err
	}

	histories := make([]history, len(s.Replicas))
	fmt.Print("| Time | Heap 1 (MB) | Goroutines 1 | Redis 1 | Heap 2 (MB) | Goroutines 2 | Redis 2 |\n|---|--:|--:|---|--:|--:|---|\n")
	take := func(when string, keep func(*history, sample)) error {
		fmt.Printf("| %s |", when)
		defer fmt.Println()
		for i, addr := range s.Replicas {
			got, err := fetchSample(addr)
			if err != nil {
				return fmt.Errorf("replica %d: %w", i+1, err)
			}
			keep(&histories[i], got)
			state := "up"
			if got.Degraded {
				state = "down"
			}
			fmt.Printf(" %.1f | %d | %s |", float64(got.Heap)/1e6, got.Goroutines, state)
		}
		return nil
	}
	if err := take("before", func(h *history, s sample) { h.before = s }); err != nil {
		return err
	}

	var answers tally
	group, running := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		answers, err = s.load(running, duration)
		return err
	})
	group.Go(func() error {
		if err := pause(running, duration/2); err != nil {
			return err
		}
		return s.restartRedis(ctx)
	})
	group.Go(func() error {
		for i, start := 0, time.Now(); i < samples; i++ {
			at := duration * time.Duration(2*i+1) / (2 * samples)
			if err := pause(running, at-time.Since(start)); err != nil {
				return err
			}
			if err := take(at.Round(time.Second/10).String(), func(h *history, s sample) { h.loaded = append(h.loaded, s) }); err != nil {
				return err
			}
		}
		return nil
	})
	if err := errors.Join(group.Wait(), pause(ctx, 2*time.Second)); err != nil {
		return err
	}
	if err := take("after", func(h *history, s sample) { h.after = s }); err != nil {
		return err
	}
	return conclude(answers, histories)
}

func conclude(answers tally, histories []history) error {
	fmt.Printf("\n%d allowed, %d refused, %d with another status, %d unanswered.\n", answers.allowed, answers.refused, answers.other, answers.lost)
	err := answers.judge()
	for i, h := range histories {
		if fault := h.judge(); fault != nil {
			err = errors.Join(err, fmt.Errorf("replica %d: %w", i+1, fault))
		}
	}
	if err == nil {
		fmt.Println("The soak passed.")
	}
	return err
}

func fetchSample(addr string) (s sample, _ error) {
	response, err := (&http.Client{Timeout: 10 * time.Second}).Get("http://" + addr + "/sample")
	if err != nil {
		return s, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&s)
	return s, err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
