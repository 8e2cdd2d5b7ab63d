package storetest

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/store/remotestore"
)

// RunDriver runs the suite of [Run] on a driver, and then tests outages, leases and what its optional
// interfaces add: overrides, replicas' summaries and sealed names. It imitates the faults itself.
//
// Each test runs in a [testing/synctest] bubble, and calls open there. That returns a function
// which connects one more replica to the same empty data, on a server whose clock is time.Now.
func RunDriver(t *testing.T, open func(*testing.T) (connect func() driver.Driver)) {
	Run(t, func(t *testing.T) store.Store { return newStore(t, open(t)()) })
	for name, test := range map[string]func(*testing.T, func(...core.Rule) *replica){
		"an outage adds no quota, and is written back":       testOutage,
		"a frozen server holds a request only for a timeout": testFrozen,
		"a call whose answer is lost is not sent again":      testLostAnswer,
		"a write-back whose answer is lost counts once":      testLostWriteBack,
		"a slot outlives its replica by at most a lease":     testLease,
		"overrides reach every replica":                      testOverrides,
		"overrides end":                                      testOverridesEnd,
		"a replica that starts later has every override":     testManyOverrides,
		"every replica can name an override's client":        testSealedNames,
		"summaries reach every replica, and expire":          testSummaries,
		"a replica that closes takes its summary along":      testWithdrawal,
		"the summaries of 200 replicas are read":             testManySummaries,
	} {
		inBubble(t, name, func(t *testing.T) {
			connect := open(t)
			test(t, func(rules ...core.Rule) *replica { return newReplica(t, connect(), rules) })
		})
	}
}

const (
	timeout = 200 * time.Millisecond
	lease   = 15 * time.Second
)

func newStore(t *testing.T, d driver.Driver) *remotestore.Store {
	s := remotestore.New(d, remotestore.Config{Timeout: timeout, Lease: lease})
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	return s
}

// A network is a driver behind a link that can fail.
type network struct {
	driver.Driver
	cut        atomic.Bool  // calls fail at once
	delay      atomic.Int64 // before a call arrives
	loseAnswer atomic.Bool  // the next call that charges runs, and fails
}

var errNetwork = errors.New("the network has failed")

func (n *network) Unwrap() driver.Driver { return n.Driver }

func (n *network) Exec(ctx context.Context, shard driver.Shard, calls []*driver.Call) {
	var err error
	if n.cut.Load() {
		err = driver.Mark(errNetwork, driver.ErrNotSent)
	} else {
		time.Sleep(time.Duration(n.delay.Load()))
		n.Driver.Exec(ctx, shard, calls)
	}
	for _, call := range calls {
		if err != nil {
			call.Err = err
		} else if call.Err == nil && call.Limits[0].N == quota && n.loseAnswer.Swap(false) {
			call.Err = errNetwork
		}
	}
}

// A replica is one process of a service.
type replica struct {
	*network
	*core.Limiter
	t     *testing.T
	store *remotestore.Store
	gate  *core.Gate
}

func newReplica(t *testing.T, d driver.Driver, rules []core.Rule) *replica {
	r := &replica{network: &network{Driver: d}, t: t}
	r.store = newStore(t, r.network)
	var err error
	r.Limiter, err = core.New(core.Config{Store: r.store, Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		r.gate, err = r.Gate(rules...)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// quota is the limit of perUser.
const quota = 10

var perUser = core.Rule{Name: "api", Limit: core.SlidingWindow(quota, time.Hour), Key: core.ByUser()}

func user(name string) *core.Request { return &core.Request{User: name} }

func (r *replica) enter(name string) core.Pass {
	pass, err := r.gate.Enter(r.t.Context(), user(name))
	must(r.t, err)
	return pass
}

// admitted returns how many of n requests are allowed.
func (r *replica) admitted(name string, n int) (allowed int) {
	for range n {
		if r.enter(name).Allowed {
			allowed++
		}
	}
	return allowed
}

func (r *replica) usage(name string) core.Usage {
	usage, err := r.Peek(r.t.Context(), perUser.Name, user(name))
	must(r.t, err)
	return usage
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
