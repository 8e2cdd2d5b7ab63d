package modeltest

import (
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/sluice/sluice/core"
)

// busyEvery says that one seed in so many has traffic busy enough for Advance to prefetch.
const busyEvery = 10

// The strategies, as [core.Limit.Strategy] names them.
const (
	slidingWindow = "sliding-window"
	fixedWindow   = "fixed-window"
	calendar      = "calendar"
	tokenBucket   = "token-bucket"
	leakyBucket   = "leaky-bucket"
	cooldown      = "cooldown"
	concurrency   = "concurrency"
	unlimited     = "unlimited"
)

// A generator draws one scenario.
type generator struct {
	*rand.Rand
	scenario
	scale time.Duration // Windows, bans and sleeps are about this long.
	size  int64         // Limits are about this large.
	busy  bool
}

func generate(seed uint64, steps int) scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), busy: seed%busyEvery == 0}
	g.replicas = pick(g, 1, 1, 2)
	g.scale = pick(g, time.Second, time.Second, time.Minute, 24*time.Hour)
	g.size = pick[int64](g, 2, 4, 4, 10, 300)
	names := []string{"a", "b", "c"}[:1+g.IntN(3)]
	if g.busy {
		g.scale, g.size = time.Second, pick[int64](g, 400, 700, 1000)
		names = names[:min(len(names), 2)]
	}
	for _, name := range names {
		g.rules = append(g.rules, g.rule(name))
	}
	g.extra = g.rule("extra")
	g.extra.shadow = true
	for len(g.steps) < steps {
		if g.busy && len(g.steps)%40 == 0 {
			g.rise()
		}
		g.steps = append(g.steps, g.step())
	}
	return g.scenario
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// span returns a length of time that often ends just as a window does.
func (g *generator) span() time.Duration {
	return pick(g, g.scale/10, g.scale/4, g.scale/2, g.scale, 2*g.scale, g.scale/1000*time.Duration(1+g.IntN(1000)))
}

func (g *generator) rule(name string) rule {
	r := rule{name: name, rank: g.Int(), global: g.oneIn(4), shadow: name != "a" && g.oneIn(5)}
	switch {
	case g.busy && (name == "a" || g.oneIn(2)), g.scale == time.Second && g.oneIn(10):
		r.advance = pick(g, g.scale, g.scale, g.scale/4)
		r.limit = g.limit(pick(g, slidingWindow, slidingWindow, tokenBucket, fixedWindow, calendar))
	case g.busy:
		r.limit = g.limit(pick(g, slidingWindow, tokenBucket, fixedWindow, calendar))
	default:
		r.limit = g.limit(pick(g, slidingWindow, slidingWindow, tokenBucket, tokenBucket, fixedWindow, calendar, cooldown, leakyBucket, concurrency))
	}
	strategy := r.limit.Strategy()
	if strategy != concurrency && g.oneIn(3) {
		r.ban = g.span()
		r.banMax = pick(g, 0, 3*r.ban, 8*r.ban)
	}
	if strategy != concurrency && strategy != leakyBucket {
		r.costs = g.oneIn(2) || g.size > 100 && !g.busy
		r.resets = r.advance == 0 && g.oneIn(6)
		if r.advance == 0 || strategy != tokenBucket && strategy != fixedWindow {
			r.refunds, r.settles = g.oneIn(3), g.oneIn(3)
		}
	}
	if g.oneIn(3) {
		r.pro = g.otherLimit(r)
	}
	return r
}

func (g *generator) count() int64 {
	if !g.busy && g.oneIn(40) {
		return 0
	}
	return g.size/2 + g.Int64N(g.size)
}

func (g *generator) limit(strategy string) core.Limit {
	return g.limitOver(strategy, pick(g, g.scale, g.scale, g.scale, g.scale/2, 2*g.scale))
}

func (g *generator) limitOver(strategy string, window time.Duration) core.Limit {
	switch n := g.count(); strategy {
	case fixedWindow:
		return core.FixedWindow(n, window)
	case calendar:
		periods := map[time.Duration]core.Period{time.Second: core.Second, time.Minute: core.Minute, 24 * time.Hour: pick(g, core.Day, core.Week)}
		return core.Calendar(n, periods[g.scale], time.UTC)
	case tokenBucket:
		if n > 0 && g.oneIn(2) {
			return core.TokenBucket(n, window).Burst(max(g.count(), 1))
		}
		return core.TokenBucket(n, window)
	case leakyBucket:
		return core.LeakyBucket(max(n, 1), window).Queue(1 + g.Int64N(4))
	case cooldown:
		return core.Cooldown(window)
	case concurrency:
		if g.scale <= time.Minute { // Over days, renewing leases would take up the whole run.
			return core.Concurrency(1 + g.Int64N(4))
		}
	}
	return core.SlidingWindow(g.count(), window)
}

// otherLimit returns a limit for one of r's plans or overrides. Most share r's count.
func (g *generator) otherLimit(r rule) core.Limit {
	strategy := r.limit.Strategy()
	switch {
	case g.oneIn(6):
		return core.Unlimited()
	case r.advance > 0 && g.oneIn(3):
		return g.limit(pick(g, slidingWindow, calendar))
	case r.advance == 0 && strategy != concurrency && strategy != leakyBucket && g.oneIn(3):
		return g.limit(pick(g, slidingWindow, fixedWindow, calendar))
	}
	return g.limitOver(strategy, r.limit.Window())
}

func (g *generator) request() request {
	return request{
		replica: g.IntN(g.replicas),
		user:    pick(g, "ada", "ada", "ada", "bob"),
		plan:    pick(g, "", "", "", "pro"),
		cost:    pick(g, 1, 1, 1, 2, g.Int64N(g.size/2+1), g.Int64N(g.size/2+1), g.Int64N(2*g.size)),
	}
}

func (g *generator) status() int {
	return pick(g, statusRefund, statusRefund, statusReset, http.StatusUnauthorized, http.StatusUnauthorized, http.StatusInternalServerError, 0)
}

// rise adds one client's traffic, which is just busy enough to prefetch and then rises
// to near the first rule's limit, or past it.
func (g *generator) rise() {
	limit := g.rules[0].limit
	s := step{action: send, request: request{user: "ada", cost: 1}, status: http.StatusUnauthorized, spread: g.oneIn(2)}
	add := func(perWindow int64, windows float64) {
		s.count, s.span = int(float64(perWindow)*windows), (limit.Window() / time.Duration(perWindow)).Truncate(time.Microsecond)
		g.steps = append(g.steps, s)
	}
	add(40+g.Int64N(30), 1+g.Float64())
	add(limit.Count()*pick[int64](g, 60, 70, 80, 95, 130)/100, 1.2+g.Float64()/2)
}

func (g *generator) step() step {
	r := pick(g, g.rules...)
	switch n := g.IntN(100); {
	case n < 42:
		s := step{action: send, request: g.request(), count: pick(g, 1, 1, 1, 2, 3, 6), status: g.status(), hold: g.oneIn(3), spread: g.oneIn(4)}
		s.span = pick(g, 0, 0, g.scale/100, g.span()/4)
		if g.busy && g.oneIn(3) {
			s.count, s.cost, s.span = 20+g.IntN(40), 1+g.Int64N(3), pick(g, 0, g.scale/200)
		}
		return s
	case n < 50:
		return step{action: retry, span: pick(g, 0, time.Microsecond), status: g.status()}
	case n < 63:
		return step{action: sleep, span: g.span()}
	case n < 75:
		return step{action: finish, flight: g.IntN(4), status: g.status()}
	case n < 82:
		return step{action: settle, flight: g.IntN(4), request: request{cost: g.request().cost}}
	case n < 90:
		return step{action: peek, rule: r.name, request: g.request()}
	case n < 94:
		return step{action: pick(g, reset, reset, unban), rule: r.name, request: g.request()}
	case n < 95 && r.limit.Strategy() != leakyBucket: // There, a request would sleep through the pause.
		return step{action: pause, rule: r.name, request: g.request(), span: g.span()}
	case n < 96:
		return step{action: pick(g, ban, ban, deny), rule: r.name, request: g.request(), span: g.span()}
	case n < 99:
		return step{action: setLimit, rule: r.name, request: g.request(), everyone: g.oneIn(3), limit: g.otherLimit(r), span: pick(g, 0, 2*g.span())}
	}
	return step{action: clearLimit, rule: r.name, request: g.request(), everyone: g.oneIn(3)}
}
