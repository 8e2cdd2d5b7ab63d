package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/access"
)

// A Policy is all that a gate can change while it runs.
type Policy struct {
	Rules []Rule
	// Allow and Deny add to [Config.Allow] and [Config.Deny], for this gate.
	Allow, Deny []string
}

// Update swaps the gate's rules and lists at once, or returns an error and
// changes nothing. Counts carry over where a rule keeps its name, key, strategy
// and window. Requests in flight finish under the rules that admitted them.
func (g *Gate) Update(policy Policy) error {
	set, err := compilePolicy(policy)
	if err != nil {
		return err
	}
	l := g.limiter
	set.needsUser = set.needsUser || l.lists.hasUsers()
	set.listed = set.lists != lists{} || l.lists != lists{}
	set.shortcut = l.shortcutRule(set)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.register(g, set); err != nil {
		return err
	}
	if g.set.Swap(set) == nil {
		l.gates = append(l.gates, g)
	}
	return nil
}

// A ruleSet is a Policy that has been checked and made ready.
type ruleSet struct {
	rules    []*rule
	shortcut *rule // the only rule, if a shortcut can serve it
	lists
	events               map[string]bool // that its rules list
	listed               bool            // it or its limiter has a list
	timed                bool            // a rule has a Timeout
	needsUser, needsPlan bool
}

func compilePolicy(policy Policy) (*ruleSet, error) {
	lists, err := newLists("sluice: ", policy.Allow, policy.Deny)
	set, errs := &ruleSet{lists: lists, events: map[string]bool{}, needsUser: lists.hasUsers()}, []error{err}
	for i, source := range policy.Rules {
		r, mistakes := compileRule(i, source)
		if errs = append(errs, mistakes...); r == nil {
			continue
		}
		set.rules, set.timed = append(set.rules, r), set.timed || r.Timeout > 0
		set.needsUser, set.needsPlan = set.needsUser || r.needsUser, set.needsPlan || r.needsPlan
		for _, event := range r.Events {
			set.events[event] = true
		}
	}
	return set, errors.Join(errs...)
}

type lists struct{ allow, deny *access.List }

func newLists(prefix string, allow, deny []string) (l lists, _ error) {
	var allowErr, denyErr error
	l.allow, allowErr = access.New(prefix+"Allow", allow)
	l.deny, denyErr = access.New(prefix+"Deny", deny)
	return l, errors.Join(allowErr, denyErr)
}

func (l *lists) hasUsers() bool { return l.allow.HasUsers() || l.deny.HasUsers() }

// A ledger is what a limiter's rules of one name share, across updates.
type ledger struct {
	id             uint64 // tells a request that it has been charged
	slots, waiting atomic.Int64
	notes          ruleNotes

	gates     atomic.Int32 // that have the name; changed under Limiter.mu
	signature string       // guarded by Limiter.mu
}

// register gives the rules of set their ledgers, in place of those that g has,
// unless a name would mean two things.
func (l *Limiter) register(g *Gate, set *ruleSet) error {
	old := map[string]*ledger{}
	if current := g.set.Load(); current != nil {
		for _, r := range current.rules {
			old[r.Name] = r.ledger
		}
	}
	signatures := map[string]string{}
	var errs []error
	for i, r := range set.rules {
		ours := r.Rule.signature()
		theirs, taken := signatures[r.Name]
		if ledger := l.ledgers[r.Name]; !taken && ledger != nil && (old[r.Name] == nil || ledger.gates.Load() > 1) {
			theirs, taken = ledger.signature, true
		}
		if taken && ours != theirs {
			errs = append(errs, &RuleError{r.Name, i, "Name", fmt.Errorf(
				"another rule of this name is %s, and this one is %s; rename one, or make them equal", theirs, ours)})
		}
		signatures[r.Name] = ours
	}
	if errs != nil {
		return errors.Join(errs...)
	}

	if l.ledgers == nil {
		l.ledgers = map[string]*ledger{}
	}
	for name, signature := range signatures {
		if l.ledgers[name] == nil {
			l.ledgers[name] = &ledger{id: rand.Uint64()}
		}
		l.ledgers[name].signature = signature
		l.ledgers[name].gates.Add(1)
	}
	for name, ledger := range old {
		if ledger.gates.Add(-1) == 0 {
			delete(l.ledgers, name)
		}
	}
	for _, r := range set.rules {
		r.ledger = l.ledgers[r.Name]
	}
	return nil
}
