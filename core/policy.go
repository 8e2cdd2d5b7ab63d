package core

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/shed"
)

// A Policy is all that a gate can change while it runs.
type Policy struct {
	// Rules must not be nil. An empty slice says that the gate has none.
	Rules []Rule
	// Allow and Deny add to [Config.Allow] and [Config.Deny], for this gate.
	Allow, Deny []string
}

// Update swaps the gate's rules and lists at once, or returns an error and
// changes nothing. Counts carry over where a rule keeps its name, key, strategy
// and window. Requests in flight finish under the rules that admitted them.
func (g *Gate) Update(policy Policy) error {
	if policy.Rules == nil {
		return errors.New("sluice: Policy.Rules is nil, and Update replaces every rule; give gate.Rules() to keep them, or []core.Rule{} for none")
	}
	l := g.limiter
	l.updating.Lock()
	defer l.updating.Unlock()
	if g.closed {
		return errors.New("sluice: the gate is closed; make another with Limiter.Gate")
	}
	compiled, err := compilePolicy(g, policy)
	if err != nil {
		return err
	}
	old := g.policy.Load()
	if err := register(l.states, compiled, old); err != nil {
		return err
	}
	g.policy.Store(compiled)
	if old != nil {
		succeed(old, compiled)
		l.pipeline.Slots.Review()
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gates = append(l.gates, g)
	return nil
}

// A compiledPolicy is a Policy that has been checked and made ready.
type compiledPolicy struct {
	all      ruleSet
	ofEvents ruleSet // This has only the rules with Events.
	events   listedEvents
	lists    access.Lists

	needsUser, needsPlan bool
}

func compilePolicy(g *Gate, policy Policy) (*compiledPolicy, error) {
	l := g.limiter
	lists, err := access.NewLists("sluice: ", policy.Allow, policy.Deny)
	p := &compiledPolicy{lists: lists, needsUser: lists.HasUsers() || l.lists.HasUsers()}
	errs, states := []error{err}, map[string]*ruleState{}
	var all, ofEvents []*rule
	for i, source := range policy.Rules {
		r, invalid := compileRule(i, source)
		errs = append(errs, invalid...)
		if r == nil {
			continue
		}
		r.state = cmp.Or(states[r.Name], l.states[r.Name])
		if r.state == nil {
			r.state = &ruleState{adaptive: shed.Group{Rule: r.Name, Log: l.log, Pool: l.pipeline.Slots}}
			r.state.ID = rand.Uint64()
		}
		states[r.Name] = r.state
		r.prepare(l)
		all = append(all, r)
		if len(r.Events) > 0 {
			ofEvents = append(ofEvents, r)
		}
		p.needsUser = p.needsUser || r.needsUser
		p.needsPlan = p.needsPlan || r.needsPlan
	}
	p.all, p.ofEvents, p.events = newRuleSet(all, &g.routed), newRuleSet(ofEvents, &g.routed), listEvents(all)
	return p, errors.Join(errs...)
}

// succeed hands the requests that wait under old's rules on to p's rules.
func succeed(old, p *compiledPolicy) {
	byName := map[string]*rule{}
	for _, r := range p.all.rules {
		byName[r.Name] = r
	}
	for _, r := range old.all.rules {
		r.successor.Store(byName[r.Name])
	}
}

// A ruleState is what a limiter's rules of one name share, across gates and updates.
type ruleState struct {
	quota.RuleState
	gates    atomic.Int32 // This many gates have a rule of the name.
	claims   charges.Claims
	adaptive shed.Group

	// These fields record what has been logged.
	refusals, timeouts, panics diag.Sampler
	unknownPlan, invalidLimit  diag.Once
	invalidOverride, churn     diag.Once
	keys                       keypart.Warnings
	warnings                   diag.Sampler

	signature string // Limiter.updating guards this.
}

// register puts the states of p's rules among the limiter's states, in place of old's. old may be nil.
// register changes nothing if two different rules would share a name.
func register(states map[string]*ruleState, p, old *compiledPolicy) error {
	had := map[string]*ruleState{}
	if old != nil {
		for _, r := range old.all.rules {
			had[r.Name] = r.state
		}
	}
	signatures, uses := map[string]string{}, map[string]int{}
	var errs []error
	for i, r := range p.all.rules {
		ours := r.signature()
		theirs, taken := signatures[r.Name]
		uses[r.Name]++
		if state := states[r.Name]; !taken && state != nil && (had[r.Name] == nil || state.gates.Load() > 1) {
			theirs, taken = state.signature, true
		}
		if taken && ours != theirs {
			errs = append(errs, &RuleError{Rule: r.Name, Index: i, Field: "Name", Err: fmt.Errorf(
				"another rule of this name is %s, and this one is %s; rename one, or make them equal", theirs, ours)})
		}
		signatures[r.Name] = ours
	}
	if errs != nil {
		return errors.Join(errs...)
	}

	for _, r := range p.all.rules {
		r.repeated = uses[r.Name] > 1
		r.state.signature = signatures[r.Name]
		states[r.Name] = r.state
	}
	for name := range signatures {
		if had[name] == nil {
			states[name].gates.Add(1)
		}
	}
	for name, state := range had {
		if uses[name] == 0 && state.gates.Add(-1) == 0 {
			delete(states, name)
		}
	}
	return nil
}
