package modeltest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
)

// A scenario is rules and a timeline. It stays valid whichever of them are removed.
type scenario struct {
	replicas int
	rules    []rule
	steps    []step
	restarts bool // See [RunWithRestarts].
	// extra is a shadow rule that only the second play has. It is unset if there is none.
	extra rule
}

// variedRules returns the rules of the second play.
func (s scenario) variedRules() []rule {
	rules := slices.Clone(s.rules)
	if s.extra.name != "" {
		rules = append(rules, s.extra)
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(a.rank, b.rank) })
	return rules
}

func (s scenario) String() string {
	lines := []string{fmt.Sprintf("replicas: %d", s.replicas)}
	for _, r := range s.rules {
		lines = append(lines, r.String())
	}
	if s.extra.name != "" {
		lines = append(lines, "only in the second play, "+s.extra.String())
	}
	for i, step := range s.steps {
		lines = append(lines, fmt.Sprintf("step %d: %v", i+1, step))
	}
	return strings.Join(lines, "\n")
}

// A rule is a [core.Rule] as plain values.
type rule struct {
	name                   string
	rank                   int // Its place in the second play.
	limit, pro             core.Limit
	global, costs, settles bool
	refunds, resets        bool
	shadow                 bool
	ban, banMax, advance   time.Duration
}

// The statuses that a rule's Refund and ResetOn accept. The second earns both.
const (
	statusRefund = http.StatusOK
	statusReset  = http.StatusCreated
)

func (r rule) build() core.Rule {
	built := core.Rule{
		Name: r.name, Limit: r.limit, Key: core.ByUser(), Settle: r.settles, Shadow: r.shadow,
		Ban: r.ban, BanMax: r.banMax, Advance: r.advance,
	}
	if r.pro != (core.Limit{}) {
		built.Plans = map[string]core.Limit{"pro": r.pro}
	}
	if r.global {
		built.Key = core.Global()
	}
	if r.costs {
		built.Cost = func(r *core.Request) int64 { return r.Size }
	}
	if r.refunds {
		built.Refund = core.Succeeded
	}
	if r.resets {
		built.ResetOn = func(status int) bool { return status == statusReset }
	}
	return built
}

func (r rule) String() string {
	text := fmt.Sprintf("rule %s: %v", r.name, r.limit)
	add := func(has bool, words ...any) {
		if has {
			text += ", " + fmt.Sprint(words...)
		}
	}
	add(r.pro != core.Limit{}, "plan pro ", r.pro)
	add(r.global, "Global")
	add(r.costs, "Cost")
	add(r.settles, "Settle")
	add(r.refunds, "Refund of 2xx")
	add(r.resets, "ResetOn ", statusReset)
	add(r.shadow, "Shadow")
	add(r.ban > 0, "Ban ", r.ban)
	add(r.banMax > 0, "BanMax ", r.banMax)
	add(r.advance > 0, "Advance ", r.advance)
	return text
}

// A request is what a client sends to one replica.
type request struct {
	replica    int
	user, plan string
	cost       int64
}

func (r request) build() *core.Request {
	return &core.Request{User: r.user, Plan: r.plan, Size: r.cost}
}

func (r request) String() string {
	return fmt.Sprintf("%s on replica %d", strings.TrimSpace(r.plan+" user "+r.user), r.replica)
}

// An action is what a step does.
type action string

const (
	send       action = "send"
	retry      action = "retry"
	sleep      action = "sleep"
	finish     action = "finish"
	settle     action = "settle"
	peek       action = "Peek"
	reset      action = "Reset"
	ban        action = "Ban"
	pause      action = "Pause"
	unban      action = "Unban"
	setLimit   action = "SetLimit"
	clearLimit action = "ClearLimit"
	deny       action = "Deny"
	backUp     action = "the store makes a backup"
	lose       action = "the store loses all that is not in a backup"
)

// A step is one line of a timeline. Its String method shows which fields each action uses.
type step struct {
	action action
	request
	count    int
	span     time.Duration
	status   int
	hold     bool // The requests stay in flight.
	spread   bool // The requests go to each replica in turn.
	flight   int  // An index of the requests in flight, modulo their number.
	rule     string
	limit    core.Limit
	everyone bool
}

func (s step) String() string {
	switch s.action {
	case send:
		text := fmt.Sprintf("%v sends %d of cost %d, %v apart", s.request, s.count, s.cost, s.span)
		if s.spread {
			text += ", to each replica in turn"
		}
		if s.hold {
			return text + ", which stay in flight"
		}
		return fmt.Sprintf("%s, which end with %d", text, s.status)
	case retry:
		return fmt.Sprintf("the last refused request is sent again %v before its time, and ends with %d", s.span, s.status)
	case sleep:
		return fmt.Sprintf("%v pass", s.span)
	case finish:
		return fmt.Sprintf("request %d in flight ends with %d", s.flight, s.status)
	case settle:
		return fmt.Sprintf("request %d in flight settles at %d", s.flight, s.cost)
	case backUp, lose:
		return string(s.action)
	case deny:
		return fmt.Sprintf("Deny %v for %v", s.request, s.span)
	}
	text := fmt.Sprintf("%s under rule %s of %v", s.action, s.rule, s.request)
	if s.everyone {
		text += " and everyone else"
	}
	if s.action == setLimit {
		text += fmt.Sprintf(" to %v", s.limit)
	}
	if s.span > 0 {
		text += fmt.Sprintf(" for %v", s.span)
	}
	return text
}
