package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/core"
)

const (
	advanceBy = time.Second

	percentSaved metric = "% of calls saved"
)

func advancing(name string, limit func(int64, time.Duration) core.Limit, advance time.Duration) *contestant {
	return &contestant{name: name, ours: true, onRedis: func(b *bench, rdb redis.UniversalClient, n int) (*entry, error) {
		return b.sluiceOnRedis(rdb, core.Rule{Name: "api", Limit: limit(int64(n), window), Advance: advance})
	}}
}

// advance measures what Rule.Advance saves.
func (b *bench) advance(ctx context.Context, r *report) error {
	server, err := startRedis(ctx)
	if err != nil {
		return err
	}
	defer server.stop()

	without := advancing("Sluice, without Advance", core.TokenBucket, 0)
	with := []*contestant{
		advancing("Sluice, token bucket", core.TokenBucket, advanceBy),
		advancing("Sluice, sliding window", core.SlidingWindow, advanceBy),
		advancing("Sluice, fixed window", core.FixedWindow, advanceBy),
	}
	field := b.chosen(append([]*contestant{without}, with...))
	rates, saved := newTable("Thousands of decisions a second", field), newTable("Calls saved (%)", field)
	zipf := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, uint64(b.clients-1))
	crowd := make([]client, 10*b.clients)
	for i := range crowd {
		crowd[i] = without.client(int(zipf.Uint64()))
	}
	long := *b
	long.duration *= 8 // for draws to reach their size, and to end
	for _, c := range []struct {
		title   string
		callers int
		clients []client
	}{
		{"One key, one caller", 1, crowd[:1]},
		{"Zipf, " + plural(min(16, b.callers), "caller"), min(16, b.callers), crowd},
	} {
		got, err := b.interleave(ctx, "Advance, "+c.title, field, func(who *contestant) (figures, error) {
			if err := server.restore(ctx, nil); err != nil {
				return nil, err
			}
			return long.advanceTurn(server.client, who, c.callers, c.clients)
		})
		if err != nil {
			return err
		}
		rates.add(c.title, 1, got.column(thousands))
		saved.add(c.title, 3, got.column(percentSaved))
		for i := 0; c.callers == 1 && i < len(with); i++ {
			r.target("Advance: one caller, against none", with[i], got.get(with[i], thousands)/got.get(without, thousands), atLeast(100, "×"))
			r.target("Advance: calls saved for a busy key", with[i], got.get(with[i], percentSaved), atLeast(99, "%"))
		}
	}
	r.print("Advance", fmt.Sprintf("An Advance of %v, far from the limit, in turns of %v. Draws and refunds count as calls. The Zipf distribution has %s and an exponent of 1.1.",
		advanceBy, long.duration, plural(b.clients, "key")), rates, saved)
	return nil
}

func (b *bench) advanceTurn(rdb redis.UniversalClient, c *contestant, callers int, clients []client) (figures, error) {
	e, err := c.onRedis(b, rdb, plenty)
	if err != nil {
		return nil, err
	}
	n, took, err := b.drive(e, load{callers: callers, keys: len(clients), left: plenty}, clients)
	err = errors.Join(err, e.close())
	return figures{thousands: float64(n) / took.Seconds() / 1000, percentSaved: 100 * (1 - e.calls()/float64(n))}, err
}
