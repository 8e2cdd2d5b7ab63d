package modeltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
)

// A result is the part of an answer that neither the order of the rules nor a shadow rule may change.
type result struct {
	step       int
	verdict    string
	retryAfter string
	delay      string
	repeat     bool // The answer may have come from a replica's memory of a refusal.
}

// A player runs a timeline on real gates, and tells the model what they do.
type player struct {
	*model
	gates   []*core.Gate  // One for each replica.
	stores  []store.Store // Likewise.
	servers Servers
	lost    bool // The servers have lost data.
	step    int
	results []result

	// The hooks fill these in during a call.
	answer  answer
	charges []core.Charge

	refused      request // The last that was refused.
	retryAt      time.Time
	peekErr      error
	overrideEnds []time.Time
}

// play runs the scenario's timeline under rules, until the first disagreement with the model.
func play(servers Servers, s scenario, rules []rule) ([]result, error) {
	p := &player{servers: servers}
	for range s.replicas {
		if err := p.addReplica(servers.Open(), rules); err != nil {
			return nil, err
		}
	}
	p.model = newModel(rules, s.replicas, p.gates[0].Limiter().Stats().Shared != nil)
	p.banEnd = p.peekBan
	defer func() {
		for _, f := range p.flights {
			f.pass.Done(0)
		}
	}()
	start := time.Now()
	for i, step := range s.steps {
		p.step = i + 1
		var err error
		if s.restarts && p.step%restartEvery == 0 && len(p.flights) == 0 {
			err = p.restart(servers.Open, rules)
		}
		if err == nil {
			err = errors.Join(p.do(step), p.peekErr)
		}
		if err != nil {
			return nil, fmt.Errorf("in step %d, at %v: %w", p.step, time.Since(start), err)
		}
	}
	if err := p.audit(); err != nil {
		return nil, fmt.Errorf("after the last step, at %v: %w", time.Since(start), err)
	}
	return p.results, nil
}

var everyClient = []request{{user: "ada"}, {user: "bob"}, {user: "ada", plan: "pro"}, {user: "bob", plan: "pro"}}

// restartEvery is the number of steps from one chance of a restart to the next.
const restartEvery = 3

// restart closes every replica's store, and then starts the replicas again.
func (p *player) restart(open func() store.Store, rules []rule) error {
	for _, s := range p.stores {
		if err := s.(io.Closer).Close(); err != nil {
			return err
		}
	}
	p.stores, p.gates = nil, nil
	for range p.replicas {
		if err := p.addReplica(open(), rules); err != nil {
			return err
		}
	}
	return nil
}

func (p *player) addReplica(s store.Store, rules []rule) error {
	p.stores = append(p.stores, s)
	limiter, err := core.New(core.Config{
		Store:    s,
		Logger:   slog.New(slog.DiscardHandler),
		Observe:  func(d core.Decision) { p.answer.decisions[d.Rule] = d },
		OnCharge: func(_ context.Context, c core.Charge) { p.charges = append(p.charges, c) },
		Sleep:    func(_ context.Context, d time.Duration) { p.answer.delay += d },
	})
	if err != nil {
		return err
	}
	var built []core.Rule
	for _, r := range rules {
		built = append(built, r.build())
	}
	gate, err := limiter.Gate(built...)
	p.gates = append(p.gates, gate)
	return err
}

// wait moves the clock, and lets the work in the background finish.
func wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (p *player) do(s step) error {
	defer synctest.Wait()
	p.avoidOverrideEnds()
	s.replica %= p.replicas
	switch s.action {
	case send:
		for i := range s.count {
			if err := p.send(s); err != nil {
				return fmt.Errorf("request %d: %w", i+1, err)
			}
			if s.spread {
				s.replica = (s.replica + 1) % p.replicas
			}
			wait(s.span)
		}
	case retry:
		if d := time.Until(p.retryAt); d > 0 {
			wait(d - s.span)
			s.request = p.refused
			return p.send(s)
		}
	case sleep:
		wait(s.span)
	case backUp:
		p.servers.BackUp()
		wait(time.Microsecond) // What follows must not have the time of what has been saved.
	case lose:
		for _, req := range everyClient { // The manual lets a second loss take what has not been restored since the first.
			p.revisit(req)
		}
		wait(time.Microsecond) // No real clock stands still across a loss.
		p.servers.Lose()
		p.lost = true
		wait(time.Microsecond)
		return p.shareOverrides()
	case finish, settle:
		if len(p.flights) == 0 {
			return nil
		}
		f := p.flights[s.flight%len(p.flights)]
		if s.action == settle {
			return p.settle(f, s.cost)
		}
		return p.finish(f, s.status)
	default:
		i := slices.IndexFunc(p.rules, func(r rule) bool { return r.name == s.rule })
		if i >= 0 && s.action == peek {
			return p.peek(p.rules[i], s.request)
		} else if i >= 0 {
			return p.operate(p.rules[i], s)
		}
	}
	return nil
}

// avoidOverrideEnds moves the clock on until no override is about to end, or has just ended.
func (p *player) avoidOverrideEnds() {
	for p.shared && slices.ContainsFunc(p.overrideEnds, func(end time.Time) bool { return time.Since(end).Abs() <= overrideSkew }) {
		wait(overrideSkew)
	}
}

func (p *player) send(s step) error {
	p.revisit(s.request)
	p.avoidOverrideEnds()
	p.answer = answer{at: time.Now(), decisions: map[string]core.Decision{}}
	pass, err := p.gates[s.replica].Enter(context.Background(), s.build())
	if err != nil {
		return err
	}
	synctest.Wait()
	p.answer.pass = pass
	p.results = append(p.results, result{p.step, verdict(pass.Reason), pass.RetryAfter.String(), p.answer.delay.String(), p.isRepeat(s.request, p.answer)})
	if len(p.charges) > 0 {
		err = fmt.Errorf("OnCharge has %+v, and no request has ended", p.charges)
	}
	if err := errors.Join(err, p.enter(s.request, p.answer)); err != nil {
		pass.Done(0)
		return err
	}
	switch {
	case !pass.Allowed:
		p.refused, p.retryAt = s.request, time.Now().Add(pass.RetryAfter)
	case !s.hold:
		return p.finish(p.flights[len(p.flights)-1], s.status)
	}
	return nil
}

func (p *player) settle(f *flight, actual int64) error {
	if f.settled {
		return nil
	}
	p.revisit(f.request)
	ctx, cancel := f.pass.Context(context.Background())
	defer cancel()
	for _, r := range p.rules {
		if r.settles {
			if err := core.Settle(ctx, r.name, actual); err != nil {
				return err
			}
		}
	}
	p.model.settle(f, time.Now(), actual)
	return nil
}

func (p *player) finish(f *flight, status int) error {
	p.revisit(f.request)
	f.pass.Done(status)
	heard := p.charges
	p.charges = nil
	err := p.model.finish(f, time.Now(), status, heard)
	if status == statusReset {
		wait(time.Microsecond) // No real clock stands still across a reset.
	}
	return err
}

func (p *player) peek(r rule, req request) error {
	p.revisit(req)
	usage, err := p.gates[req.replica].Limiter().Peek(context.Background(), r.name, req.build())
	if err != nil {
		return err
	}
	return p.model.peek(r, req, time.Now(), usage)
}

func (p *player) peekBan(it *item) time.Time {
	usage, err := p.gates[it.request.replica].Limiter().Peek(context.Background(), it.name, it.request.build())
	p.peekErr = errors.Join(p.peekErr, err)
	return usage.BannedUntil
}

func (p *player) operate(r rule, s step) error {
	p.revisit(s.request)
	ctx, limiter, req := context.Background(), p.gates[s.replica].Limiter(), s.build()
	if s.everyone {
		req = nil
	}
	if (s.action == ban || s.action == pause) && p.item(r, s.request, time.Now()).limit == core.Unlimited() {
		return nil
	}
	var err error
	switch s.action {
	case reset:
		err = limiter.Reset(ctx, r.name, req)
	case unban:
		err = limiter.Unban(ctx, r.name, req)
	case ban:
		err = limiter.Ban(ctx, r.name, req, s.span)
	case pause:
		err = limiter.Pause(ctx, r.name, req, s.span)
	case deny:
		err = limiter.Deny(ctx, "user:"+s.user, s.span)
	case setLimit:
		err = limiter.SetLimit(ctx, r.name, req, s.limit, s.span)
	case clearLimit:
		err = limiter.ClearLimit(ctx, r.name, req)
	}
	p.model.operate(r, s, time.Now())
	if s.span > 0 && (s.action == setLimit || s.action == deny) {
		p.overrideEnds = append(p.overrideEnds, time.Now().Add(s.span))
	}
	wait(time.Microsecond) // No real clock stands still across a reset.
	if p.replicas > 1 {
		wait(propagation + r.advance)
	}
	return err
}

// audit ends the requests in flight, and checks every key's usage. Each cost in the
// model has been compared with OnCharge by then, so the charges add up to that usage.
func (p *player) audit() error {
	p.avoidOverrideEnds()
	for len(p.flights) > 0 {
		if err := p.finish(p.flights[0], 0); err != nil {
			return err
		}
	}
	for _, r := range p.rules {
		for _, req := range everyClient {
			if err := p.peek(r, req); err != nil {
				return fmt.Errorf("%v: %w", req, err)
			}
		}
	}
	return nil
}
