// Package finish keeps the list of what must be done when a request's work is
// over, and sees that each thing is done once.
package finish

import (
	"sync"
	"time"
)

// An End is how a request's work ended.
type End uint8

// These are the ways in which work can end.
const (
	Answered End = iota // The handler returned.
	Panicked
	Left // The client went away before it had a status.
	TimedOut
)

// An Outcome is what became of a request.
type Outcome struct {
	End End
	// Status is the status that the client got. It is 0 if the status is not known, or if End is not
	// Answered.
	Status int
}

// A Task is something to finish, such as a slot to release.
type Task interface{ Finish(Outcome) }

// A List holds a request's tasks. It is filled before the work starts, and from
// then on is safe for concurrent use.
//
// A framework may learn the status only after the handler has returned, from its error handler. So
// there are two kinds of task: most are finished when the work ends, and tasks that need the status
// are finished once the status is known too.
type List struct {
	deadline time.Time

	mu              sync.Mutex // mu is never held during a task.
	atEnd, atStatus []Task
	room            [3]Task // This saves allocations for the usual number of tasks.
	outcome         Outcome
	ended, answered bool
}

// Start makes the list ready for work that times out at deadline. A zero deadline means no timeout.
func (l *List) Start(deadline time.Time) {
	l.deadline = deadline
	l.atEnd, l.atStatus = l.room[:0:2], l.room[2:2]
}

// Deadline returns when the work times out, or zero.
func (l *List) Deadline() time.Time { return l.deadline }

// AtEnd adds a task that is finished as soon as the work ends.
func (l *List) AtEnd(t Task) { l.atEnd = append(l.atEnd, t) }

// AtStatus adds a task that waits for the status of a request that is answered.
func (l *List) AtStatus(t Task) { l.atStatus = append(l.atStatus, t) }

// NeedsStatus reports whether a task waits for the status. Call it before the work starts.
func (l *List) NeedsStatus() bool { return len(l.atStatus) > 0 }

// Answer gives the status, or 0 if the status will never be known. It may come before or after End.
// Only the first call counts.
func (l *List) Answer(status int) {
	l.mu.Lock()
	if !l.answered && l.outcome.End == Answered {
		l.outcome.Status = max(status, 0)
	}
	l.answered = true
	l.finishDue()
}

// IsAnswered reports whether Answer has been called.
func (l *List) IsAnswered() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.answered
}

// End records how the work has ended, and returns end, or TimedOut if the deadline has passed. Only
// the first call counts.
func (l *List) End(end End) End {
	if !l.deadline.IsZero() && time.Until(l.deadline) <= 0 {
		end = TimedOut
	}
	l.mu.Lock()
	if !l.ended {
		l.ended, l.outcome.End = true, end
		if end != Answered {
			l.outcome.Status = 0
		}
	}
	end = l.outcome.End
	l.finishDue()
	return end
}

// Leave is End for work whose client has gone. If status is not 0, the client got the status before
// leaving. The work then counts as answered with that status, whatever Answer has said.
func (l *List) Leave(status int) {
	if status == 0 {
		l.End(Left)
		return
	}
	l.mu.Lock()
	if !l.ended {
		l.outcome.Status, l.answered = status, true
	}
	l.mu.Unlock()
	l.End(Answered)
}

// finishDue takes the tasks that are due off the list, unlocks the list, and finishes the tasks.
func (l *List) finishDue() {
	var atEnd, atStatus []Task
	outcome := l.outcome
	if l.ended {
		atEnd, l.atEnd = l.atEnd, nil
	}
	if l.ended && (l.answered || outcome.End != Answered) {
		atStatus, l.atStatus = l.atStatus, nil
	}
	l.mu.Unlock()
	for _, t := range atEnd {
		t.Finish(outcome)
	}
	for _, t := range atStatus {
		t.Finish(outcome)
	}
}
