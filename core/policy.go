package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/access"
	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/diag"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/pattern"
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
	compiled, err := l.compilePolicy(policy)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(compiled.rules, (*rule).hasRoutes) {
		compiled.routed = &g.routed
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	old := g.policy.Load()
	if err := l.register(compiled, old); err != nil {
		return err
	}
	g.policy.Store(compiled)
	if old == nil {
		l.gates = append(l.gates, g)
	} else {
		l.succeed(old, compiled)
	}
	return nil
}

// A compiledPolicy is a Policy that has been checked and made ready.
type compiledPolicy struct {
	rules  []*rule
	index  *pattern.Index // of the rules' scopes
	steps  stepSet
	lists  access.Lists
	routed *diag.Absence // the gate's, of a request with a route; nil if no rule has Routes

	needsUser, needsPlan bool
}

func (l *Limiter) compilePolicy(policy Policy) (*compiledPolicy, error) {
	lists, err := access.NewLists("sluice: ", policy.Allow, policy.Deny)
	p, errs := &compiledPolicy{lists: lists, needsUser: lists.HasUsers() || l.lists.HasUsers()}, []error{err}
	var scopes []pattern.Scope
	for i, source := range policy.Rules {
		r, mistakes := compileRule(i, source, l)
		errs = append(errs, mistakes...)
		if r != nil {
			p.rules, scopes = append(p.rules, r), append(scopes, r.scope)
			p.needsUser, p.needsPlan = p.needsUser || r.needsUser, p.needsPlan || r.needsPlan
		}
	}
	p.index, p.steps = pattern.NewIndex(scopes), stepsFor(p.rules)
	return p, errors.Join(errs...)
}

// A ruleState is what a limiter's rules of one name share, across gates and updates.
type ruleState struct {
	id             uint64 // stands for the name in an excuse
	claims         charges.Claims
	reservations   charges.Reservations
	slots, waiting atomic.Int64
	adaptive       shed.Set

	// What has been logged.
	refusals, timeouts, panics diag.Sampler
	unknownPlan, invalidLimit  diag.Once
	invalidOverride, churn     diag.Once
	keys                       keypart.Watcher
	warnings                   diag.Sampler

	// Limiter.mu guards these.
	gates     int // that have the name
	signature string
}

// register gives the rules of p their states, in place of those of old, which may
// be nil. It changes nothing if a name would mean two things.
func (l *Limiter) register(p, old *compiledPolicy) error {
	had := map[string]*ruleState{}
	if old != nil {
		for _, r := range old.rules {
			had[r.Name] = r.state
		}
	}
	signatures, uses := map[string]string{}, map[string]int{}
	var errs []error
	for i, r := range p.rules {
		ours := r.signature()
		theirs, taken := signatures[r.Name]
		uses[r.Name]++
		if state := l.states[r.Name]; !taken && state != nil && (had[r.Name] == nil || state.gates > 1) {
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

	for name, signature := range signatures {
		if l.states[name] == nil {
			l.states[name] = &ruleState{id: rand.Uint64(), adaptive: shed.Set{Rule: name, Log: l.log}}
		}
		l.states[name].signature = signature
		l.states[name].gates++
	}
	for name, state := range had {
		state.gates--
		if state.gates == 0 {
			delete(l.states, name)
		}
	}
	for _, r := range p.rules {
		r.state, r.repeated = l.states[r.Name], uses[r.Name] > 1
	}
	return nil
}
