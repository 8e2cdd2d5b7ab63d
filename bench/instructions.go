package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/bench/internal/process"
	"github.com/sluice/sluice/core"
)

const redisInstructions metric = "instructions of Redis's"

var sluiceCalendar = sluice("Sluice, calendar", func(n int64, _ time.Duration) core.Limit { return core.Calendar(n, core.Day, time.UTC) })

// instructions counts what Redis runs for a lone decision. Unlike a time, that does not vary with the machine's load.
func (b *bench) instructions(ctx context.Context, r *report) error {
	if _, err := exec.LookPath("valgrind"); err != nil {
		r.print("Instructions in Redis", "Not measured, because valgrind is not installed.")
		return nil
	}
	const limit, passes = 100, 5
	keys := min(b.redisKeys, 200)
	field := b.chosen([]*contestant{sluiceBucket, sluiceWindow, sluiceCalendar, redisRate})
	got := results{}
	for _, c := range field {
		fmt.Fprintln(b.progressOut, "counting the instructions of", c.name)
		total, err := b.countInstructions(ctx, c, limit, keys, passes)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		got[c.name] = figures{redisInstructions: total / float64(keys*passes)}
	}
	ratio := func(c *contestant) float64 {
		return got.get(c, redisInstructions) / got.get(redisRate, redisInstructions)
	}
	t := newTable("A lone decision", field)
	t.add("Instructions", 0, got.column(redisInstructions))
	t.add("Times redis_rate's", 2, ratio)
	r.target("Instructions in Redis (against redis_rate)", sluiceBucket, ratio(sluiceBucket), atMost(1.05, "×"))
	r.target("Instructions in Redis (against redis_rate)", sluiceWindow, ratio(sluiceWindow), atMost(1.15, "×"))
	r.target("Instructions in Redis (against redis_rate)", sluiceCalendar, ratio(sluiceCalendar), atMost(1.25, "×"))
	r.print("Instructions in Redis", fmt.Sprintf("Callgrind counts all that Redis runs to read a command, execute it and write its reply. "+
		"One caller makes %d requests on each of %s, which have had one before, under a limit of %d.", passes, plural(keys, "key"), limit), t)
	return nil
}

var callgrindTotal = regexp.MustCompile(`(?m)^summary: (\d+)`)

// countInstructions returns what a new Redis runs for some passes over the keys, after a first pass.
func (b *bench) countInstructions(ctx context.Context, c *contestant, limit, keys, passes int) (_ float64, err error) {
	dir, err := os.MkdirTemp("", "sluice-bench")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	addr, err := process.FreeAddr()
	if err != nil {
		return 0, err
	}
	profile := filepath.Join(dir, "callgrind.out")
	server, err := process.StartRedisUnder(ctx, []string{"valgrind", "--tool=callgrind", "--callgrind-out-file=" + profile}, addr, "--hz", "1")
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	rdb := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute})
	defer rdb.Close()
	patient := *b
	patient.redisTimeout = time.Minute
	e, err := c.onRedis(&patient, rdb, limit)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	// Each dump has the count since the one before.
	for _, n := range []int{keys, keys * passes} {
		for i := range n {
			if err := e.expect(c.client(i%keys), true); err != nil {
				return 0, err
			}
		}
		if out, err := exec.CommandContext(ctx, "callgrind_control", "--dump", strconv.Itoa(server.Pid)).CombinedOutput(); err != nil {
			return 0, fmt.Errorf("callgrind_control: %w: %s", err, out)
		}
	}
	dump, err := os.ReadFile(profile + ".2")
	if err != nil {
		return 0, err
	}
	total := callgrindTotal.FindSubmatch(dump)
	if total == nil {
		return 0, errors.New("callgrind's dump has no summary")
	}
	return strconv.ParseFloat(string(total[1]), 64)
}
