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

// A Job is a request that has been admitted.
type Job struct {
	route      *Route
	start, end float64
	pausedAt   float64 // 0 unless its clock is stopped
	idle       float64 // the time of its pauses
	peers      float64 // in flight on its route when it began

	counted bool // towards the limit
	left    bool
	ignored bool // Its latency says nothing about the service.

	listed     bool
	prev, next *Job
}

// Classify gives the outcome of a request that has ended, which may become known only later.
func (j *Job) Classify(outcome Outcome) {
	j.left = outcome == Left
	quick := hiccup / 2
	if j.route.samples > 0 {
		quick = j.route.Baseline() / 2
	}
	j.ignored = outcome == Rejected || outcome == Failed && j.latency(0) < quick
}

// latency is a lower bound until j has ended. The added millisecond hides the scheduler's jitter.
func (j *Job) latency(now float64) float64 {
	if j.end > 0 {
		now = j.end
	}
	return now - j.start - j.idle + Jitter
}

// Jitter is the number of seconds that is added to every latency, and so to a baseline.
const Jitter = 0.001

func (j *Job) rise(now float64) float64 { return math.Log(j.latency(now)) - j.route.logBaseline }

// A jobList is a doubly linked list that allocates nothing.
type jobList struct{ first, last *Job }

func (l *jobList) push(j *Job) {
	j.listed, j.prev = true, l.last
	if l.last == nil {
		l.first = j
	} else {
		l.last.next = j
	}
	l.last = j
}

func (l *jobList) remove(j *Job) {
	if !j.listed {
		return
	}
	if j.prev == nil {
		l.first = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		l.last = j.prev
	} else {
		j.next.prev = j.prev
	}
	j.listed, j.prev, j.next = false, nil, nil
}
