package core

import (
	"math"
	"time"

	"github.com/sluice/sluice/core/strategy"
)

// judge makes one verdict of the claims' results.
func (a *attempt) judge() {
	refuser, tightest := -1, -1
	for i := range a.claims {
		c, d := &a.claims[i], &a.results[i]
		switch {
		case c.rule.Shadow:
		case d.Verdict == strategy.Allowed:
			if a.counted(i) && (tightest < 0 || a.tighter(i, tightest)) {
				tightest = i
			}
		case d.Verdict == strategy.Refused && c.queues:
		case refuser < 0 || severity(d) > severity(&a.results[refuser]):
			refuser = i
		}
	}
	switch {
	case refuser >= 0:
		reason, retryAfter := a.why(refuser)
		a.refuse(refuser, reason, retryAfter)
	case tightest >= 0:
		a.decider = tightest
		a.pass = Pass{Allowed: true} // in two steps, which spares a copy
		a.pass.Rule, a.pass.Remaining = a.claims[tightest].rule.Name, a.results[tightest].Remaining
	default:
		a.pass = Pass{Allowed: true, Remaining: math.MaxInt64}
	}
}

func (a *attempt) refuse(i int, reason Reason, retryAfter time.Duration) {
	a.decider, a.pass = i, refusal(a.claims[i].rule, reason, retryAfter)
	a.pass.Remaining = a.results[i].Remaining
}

// counted reports whether claim i has figures that mean something to a client.
func (a *attempt) counted(i int) bool {
	form := a.claims[i].quota.form
	answered := a.failure == nil || a.results[i].Now != 0
	return answered && form != &unlimited && form != &bandwidth
}

// tighter reports whether claim i has less left than claim j, or as little for longer.
func (a *attempt) tighter(i, j int) bool {
	if rate := a.claims[i].quota.isRate(); rate != a.claims[j].quota.isRate() {
		return rate
	}
	x, y := &a.results[i], &a.results[j]
	return x.Remaining < y.Remaining || x.Remaining == y.Remaining && x.Reset > y.Reset
}

// severity orders refusals: the request cannot pass before the worst has ended.
func severity(d *strategy.Decision) int64 {
	if d.Verdict == strategy.Never {
		return math.MaxInt64
	}
	return d.Wait
}

// why explains the result of claim i. The reason is "" if it was allowed.
func (b *batch) why(i int) (Reason, time.Duration) {
	d := &b.results[i]
	switch d.Verdict {
	case strategy.Allowed:
		return "", 0
	case strategy.Never:
		return ReasonNeverFits, 0
	case strategy.Banned:
		return ReasonBanned, micros(d.Wait)
	case strategy.Refused:
		if b.claims[i].quota.isSlot() {
			return ReasonBusy, micros(d.Wait)
		}
		return ReasonLimit, micros(d.Wait)
	}
	return ReasonStore, guessedRetry
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
