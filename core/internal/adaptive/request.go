package adaptive

import "math"

// An Outcome is how a request has ended.
type Outcome uint8

// The outcomes.
const (
	Answered Outcome = iota
	Failed           // with an error or a panic
	Left             // Its client had gone, or it timed out.
	Rejected         // by another service, as one call too many
)

// A Request is one that has been admitted.
type Request struct {
	route      *Route
	start, end float64
	pausedAt   float64 // 0 unless its clock is stopped
	idle       float64 // the time of its pauses
	peers      float64 // in flight on its route when it began

	counted bool // towards the limit
	left    bool
	ignored bool // Its latency says nothing about the service.

	listed     bool
	prev, next *Request
}

// Classify gives the outcome of a request that has ended, which may become known only later.
func (q *Request) Classify(outcome Outcome) {
	q.left = outcome == Left
	quick := hiccup / 2
	if q.route.samples > 0 {
		quick = q.route.Baseline() / 2
	}
	q.ignored = outcome == Rejected || outcome == Failed && q.latency(0) < quick
}

// latency is a lower bound until q has ended. The added millisecond hides the scheduler's jitter.
func (q *Request) latency(now float64) float64 {
	if q.end > 0 {
		now = q.end
	}
	return now - q.start - q.idle + Jitter
}

// Jitter is the number of seconds that is added to every latency, and so to a baseline.
const Jitter = 0.001

func (q *Request) rise(now float64) float64 { return math.Log(q.latency(now)) - q.route.logBaseline }

// A requestList is a doubly linked list that allocates nothing.
type requestList struct{ first, last *Request }

func (l *requestList) push(q *Request) {
	q.listed, q.prev = true, l.last
	if l.last == nil {
		l.first = q
	} else {
		l.last.next = q
	}
	l.last = q
}

func (l *requestList) remove(q *Request) {
	if !q.listed {
		return
	}
	if q.prev == nil {
		l.first = q.next
	} else {
		q.prev.next = q.next
	}
	if q.next == nil {
		l.last = q.prev
	} else {
		q.next.prev = q.prev
	}
	q.listed, q.prev, q.next = false, nil, nil
}
