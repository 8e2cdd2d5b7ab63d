package modeltest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/core"
)

// generateWithLosses adds a few losses to the scenario that generate draws.
func generateWithLosses(seed uint64, steps int) scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 1)), scenario: generate(seed, steps)}
	if g.extra.needsOneReplica() || slices.ContainsFunc(g.rules, rule.needsOneReplica) {
		g.replicas = 1
	}
	actions := []action{lose, lose, lose}[g.IntN(3):]
	if !g.extra.givesBack() && !slices.ContainsFunc(g.rules, rule.givesBack) {
		actions = append(actions, backUp, backUp)
	}
	for _, a := range actions {
		g.steps = slices.Insert(g.steps, g.IntN(len(g.steps)), step{action: a})
	}
	return g.scenario
}

// needsOneReplica reports whether [player.revisit] cannot restore all of r's state exactly. Only a failure
// restores the count by which a rule with refunds bans. And a replica that has only read a bucket
// restores it at the rate of the plan that has read it.
func (r rule) needsOneReplica() bool {
	return r.ban > 0 && (r.refunds || r.settles) || isBucket(r.limit) && r.pro != core.Limit{}
}

// givesBack reports whether r can lower a key's usage other than by a reset. The manual
// lets a backup undo that, as it does not tell the charge from a later one.
func (r rule) givesBack() bool {
	return r.refunds || r.settles || r.advance > 0 || r.limit.Strategy() == concurrency
}

// shareOverrides has each replica restore the overrides that it knows, and then read those of the
// others. With traffic that takes up to two seconds, in which the model would have to accept either limit.
func (p *player) shareOverrides() (err error) {
	for n := 0; p.replicas > 1 && n < 2*p.replicas; n++ {
		_, failure := p.gates[n%p.replicas].Limiter().Overrides(context.Background())
		err = errors.Join(err, failure)
	}
	return err
}

// revisit has every replica look at the request's keys, from the first loss on. The manual promises
// only what the deciding replica knew, and the model has one account for all. A lone replica needs no such help.
func (p *player) revisit(req request) {
	if p.servers.Lose == nil || p.replicas == 1 {
		return
	}
	// The latest state that a replica knew is restored, and on a real server no two calls have the same time.
	wait(time.Microsecond)
	defer wait(time.Microsecond)
	for n := 0; p.lost && n < p.replicas; n++ {
		limiter := p.gates[(p.step+n)%p.replicas].Limiter()
		for _, r := range p.rules {
			_, err := limiter.Peek(context.Background(), r.name, req.build())
			p.peekErr = errors.Join(p.peekErr, err)
		}
	}
}
