package admin

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

var shut = core.Rule{Name: "api", Limit: core.FixedWindow(0, time.Hour), Key: core.ByUser()}

// listed returns the most refused, as text.
func (r replica) listed() string {
	var list []string
	for _, c := range r.get().Refused {
		list = append(list, fmt.Sprint(c.Rule, " ", c.Client, " ", c.Reason, " ", c.Refusals))
	}
	return fmt.Sprintf("%q", list)
}

func TestTrafficBySecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, perUser)
		r.send(ada, 2)
		time.Sleep(2 * time.Second)
		r.send(ada, 5)
		time.Sleep(time.Second)
		r.send(ada, 1) // in a second that has not ended
		rule := r.get().Rules[0]
		equal(t, "totals", fmt.Sprint(rule.Allowed, rule.Refused), "3 5")
		equal(t, "latest", fmt.Sprint(rule.AllowedBySecond[296:], rule.RefusedBySecond[296:]), "[0 2 0 1] [0 0 0 4]")

		time.Sleep(299 * time.Second)
		rule = r.get().Rules[0]
		equal(t, "oldest", fmt.Sprint(rule.RefusedBySecond[:3], slices.Max(rule.AllowedBySecond[1:])), "[4 1 0] 0")
		r.send(ada, 1)
		time.Sleep(time.Hour)
		equal(t, "after an idle hour", slices.Max(r.get().Rules[0].RefusedBySecond), 0)
	})
}

func TestStateFollowsTheRules(t *testing.T) {
	r := start(t, core.Config{Deny: []string{"198.51.100.0/24"}}, perUser)
	r.send(ada, 6)
	r.send(&core.Request{IP: netip.MustParseAddr("198.51.100.1")}, 2)
	r.send(&core.Request{IP: netip.MustParseAddr("198.51.100.2")}, 1)
	equal(t, "most refused", r.listed(), `["api user=ada limit 3" " ip=198.51.100.1 denied 2" " ip=198.51.100.2 denied 1"]`)
	equal(t, "denied", r.get().Denied.Refused, 3)

	trial := core.Rule{Name: "trial", Limit: core.Cooldown(time.Hour), Key: core.Join(core.ByIP(), core.ByUser()), Shadow: true}
	equal(t, "update", r.gate.Update(core.Policy{Rules: []core.Rule{trial}}), nil)
	r.send(ada, 4)
	r.Close()
	r.send(ada, 9)
	s := r.get()
	equal(t, "rules", fmt.Sprint(len(s.Rules), s.Rules[0].Name, s.Rules[0].Parts, s.Rules[0].Refused), "1trial[ip user] 3")
	equal(t, "most refused", fmt.Sprint(len(s.Refused), s.Refused[0].Rule, s.Refused[0].Shadow), "3trialtrue")
}

func TestOldRefusalsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, shut)
		r.send(ada, 100)
		time.Sleep(4 * time.Minute)
		r.send(ada, 1)
		r.send(&core.Request{User: "bob"}, 2)
		equal(t, "at 4 minutes", r.listed(), `["api user=ada never_fits 101" "api user=bob never_fits 2"]`)
		time.Sleep(time.Minute)
		equal(t, "at 5 minutes", r.listed(), `["api user=bob never_fits 2" "api user=ada never_fits 1"]`)
		equal(t, "seconds ago", r.get().Refused[0].SecondsAgo, 60)
		time.Sleep(time.Hour)
		equal(t, "after an hour", r.listed(), "[]")
	})
}

func TestHeavyClientsStandOutOfAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{}, shut)
		var wg sync.WaitGroup
		for g := range 4 {
			wg.Go(func() { // each has one heavy client, with 1% of all refusals, who comes late
				for i := range 10_000 {
					user := fmt.Sprint("once", g, "-", i)
					if i >= 2000 && i%20 == 0 {
						user = fmt.Sprint("heavy", g)
					}
					if r.send(&core.Request{User: user}, 1); i%5000 == 0 {
						r.state()
					}
				}
			})
		}
		wg.Wait()
		// However the goroutines interleave, a count is short by at most a ninth of its bucket's thousand or so.
		for _, c := range r.get().Refused[:4] {
			if contains(t, c.Client, "heavy"); c.Refusals < 280 || c.Refusals > 400 {
				t.Errorf("%s has %d of its 400 refusals", c.Client, c.Refusals)
			}
		}
	})
}

func TestFloodOfNewClientsHardlyAllocates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, core.Config{})
		d, n := core.Decision{Reason: core.ReasonDenied, Request: new(core.Request)}, 0
		allocations := testing.AllocsPerRun(1, func() { // after one run to fill the places
			for range 20_000 {
				n++
				d.Request.IP = netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)})
				r.observe(d)
			}
		})
		if allocations > 100 {
			t.Errorf("20,000 refusals made %v allocations", allocations)
		}
	})
}

func BenchmarkRequest(b *testing.B) {
	for _, load := range []string{"allowed", "flood"} {
		for _, state := range []string{"off", "on"} {
			b.Run(load+"/"+state, func(b *testing.B) {
				rule, step := core.Rule{Name: "api", Limit: core.TokenBucket(1e15, time.Second)}, 0
				if load == "flood" { // each request is from a new client, and refused
					rule.Limit, step = shut.Limit, 1
				}
				r := start(b, core.Config{}, rule)
				if state == "off" {
					r.Close()
				}
				b.ReportAllocs()
				for n, req := 0, new(core.Request); b.Loop(); n += step {
					req.IP = netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)})
					r.send(req, 1)
				}
			})
		}
	}
}
