package modeltest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
)

// generateWithLosses adds a few losses to the scenario that generate draws.
func generateWithLosses(seed uint64, steps int) scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), scenario: generate(seed, steps)}
	actions := []action{lose, lose, lose}[g.IntN(3):]
	if !g.extra.givesBack() && !slices.ContainsFunc(g.rules, rule.givesBack) {
		actions = append(actions, backUp, backUp)
	}
	for _, a := range actions {
		g.steps = slices.Insert(g.steps, g.IntN(len(g.steps)), step{action: a})
	}
	return g.scenario
}

// givesBack reports whether r can lower a key's usage other than by a reset. The manual
// lets a backup undo that, as it does not tell the charge from a later one.
func (r rule) givesBack() bool {
	return r.refunds || r.settles || r.advance > 0 || r.limit.Strategy() == concurrency
}

// revisit has every replica look at the request's keys, from the first loss on. The manual promises
// only what the deciding replica knew, and the model has one account for all. A lone replica needs no such help.
func (p *player) revisit(req request) {
	if !p.lost || p.replicas == 1 {
		return
	}
	for n := range p.replicas {
		limiter := p.gates[(p.step+n)%p.replicas].Limiter()
		for _, r := range p.rules {
			_, err := limiter.Peek(context.Background(), r.name, req.build())
			p.peekErr = errors.Join(p.peekErr, err)
		}
	}
}
