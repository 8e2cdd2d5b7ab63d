package adaptive

import (
	"math"
	"slices"
	"testing"
)

// A service moves a controller's clock. It has no queue: a request that finds no room is refused.
type service struct {
	Controller
	now     float64
	running []running
}

type running struct {
	job     *Job
	end     float64
	outcome Outcome
}

// A backend returns how long a request takes, and how it ends, given the number in flight.
type backend func(inFlight int) (float64, Outcome)

func constant(latency float64, outcome Outcome) backend {
	return func(int) (float64, Outcome) { return latency, outcome }
}

// pool shares ten workers among the requests in flight.
func pool(latency float64) backend {
	return func(inFlight int) (float64, Outcome) { return latency * max(float64(inFlight)/10, 1), Answered }
}

// send sends even traffic to r, and returns the number of requests that were refused.
func (s *service) send(r *Route, perSecond, seconds float64, b backend) (refused int) {
	for range int(perSecond * seconds) {
		s.now += 1 / perSecond
		s.running = slices.DeleteFunc(s.running, func(x running) bool {
			if x.end <= s.now {
				s.End(x.job, s.now, x.outcome)
			}
			return x.end <= s.now
		})
		room := s.Room(r, s.now)
		s.Arrive(r)
		if room < 1 {
			refused++
			continue
		}
		latency, outcome := b(len(s.running) + 1)
		x := running{new(Job), s.now + latency, outcome}
		s.Start(x.job, r, s.now)
		s.running = append(s.running, x)
	}
	return refused
}

// warm returns a service whose route has a baseline of 100 ms, and usually 5 requests in flight.
func warm() (*service, *Route) {
	s, r := new(service), new(Route)
	s.send(r, 50, 10, pool(0.1))
	return s, r
}

func between(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func TestEvidence(t *testing.T) {
	for _, c := range []struct {
		name       string
		perSecond  float64
		backend    backend
		maxLatency float64
		want       Cause
	}{
		{"more traffic at the same latency", 1000, constant(0.1, Answered), 0, ""},
		{"slower work with few in flight", 50, constant(0.4, Answered), 0, ""},
		{"quick failures", 1000, constant(0.001, Failed), 0, ""},
		{"a queue", 300, pool(0.1), 0, Queueing},
		{"a stall", 50, constant(60, Answered), 0, Queueing},
		{"clients that leave", 50, constant(0.15, Left), 0, Leaving},
		{"work over MaxLatency", 50, constant(0.18, Answered), 0.15, TooSlow},
	} {
		s, r := warm()
		s.MaxLatency = c.maxLatency
		s.send(r, c.perSecond, 5, c.backend)
		if _, got := s.Limit(); got != c.want {
			t.Errorf("%s: the cause is %q, want %q", c.name, got, c.want)
		}
	}
}

func TestLimitFindsThePoolAndEndsWithTheOverload(t *testing.T) {
	s, r := warm()
	s.send(r, 300, 55, pool(0.1))
	limit, _ := s.Limit()
	between(t, "the limit in overload", limit, 10, 20)
	between(t, "the baseline in overload", r.Baseline(), 0.09, 0.12)
	s.send(r, 50, 15, pool(0.1))
	limit, _ = s.Limit()
	between(t, "the limit afterwards", limit, 0, 0)
}

func TestLimitBindsOnlySlowRoutes(t *testing.T) {
	s, r := warm()
	s.send(r, 300, 5, pool(0.1))
	cached := new(Route)
	refused := s.send(cached, 1000, 1, constant(0.002, Answered))
	if !s.Binds(r) || s.Binds(cached) || refused > 0 {
		t.Errorf("binds the slow route: %t, and the cached one: %t, of which it refused %d", s.Binds(r), s.Binds(cached), refused)
	}
}

func TestProbeTellsSlowerWorkFromAQueue(t *testing.T) {
	s, r := warm()
	s.send(r, 100, 115, pool(0.4))
	limit, _ := s.Limit()
	between(t, "the limit", limit, 10, 20)
	between(t, "the baseline", r.Baseline(), 0.36, 0.48)
}

func TestClientsThatLeftLongAgoAreNoEvidence(t *testing.T) {
	s, r := warm()
	s.send(r, 50, 10, constant(0.15, Left))
	s.send(r, 0.05, 40, pool(0.1))
	for range 30 {
		s.send(r, 1, 1, pool(0.1))
		if _, cause := s.Limit(); cause != "" {
			t.Fatalf("at %.0f s there is a limit for %q", s.now, cause)
		}
	}
}

func TestPauseIsNotLatency(t *testing.T) {
	var c Controller
	var r Route
	var j Job
	c.Start(&j, &r, 1)
	c.Pause(&j, 1.25)
	c.Resume(&j, 9)
	c.End(&j, 9.25, Answered)
	between(t, "the baseline", r.Baseline()-Jitter, 0.499, 0.501)
}

func TestRejectionsSetACeilingThatExpires(t *testing.T) {
	s, r := warm()
	s.send(r, 300, 10, func(inFlight int) (float64, Outcome) {
		if inFlight > 10 {
			return 0.001, Rejected
		}
		return 0.1, Answered
	})
	between(t, "the ceiling", r.Ceiling(), 8, 12)
	s.send(r, 50, 20, pool(0.1))
	if room := s.Room(r, s.now); !math.IsInf(room, 1) {
		t.Errorf("the room afterwards is %v, want no limit", room)
	}
}
