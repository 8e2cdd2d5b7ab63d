package remote

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/sluice/sluice/core/store/driver"
)

// A write-back can carry a whole outage's usage, which is too much to give up when its
// connection fails. So its call leaves a receipt on the server, and after a failure the store
// asks for that. The inquiry either finds the call's answer or stops the call from ever
// running, and only then are the operations sent again.

// inquireFor is less than a [driver.Inquirer] keeps a receipt, so that one which has
// expired is not taken for a call that has not run.
const inquireFor = 9 * time.Minute

type receiptKey struct{}

// WithReceipt returns a context for a batch that holds too much to be left in doubt.
// If its answer is lost, a store that can find out whether it has run reports it as
// [Awaited], and then the truth through [Unanswered.OnLate].
func WithReceipt(ctx context.Context) context.Context {
	return context.WithValue(ctx, receiptKey{}, true)
}

// askForReceipt makes j's call leave a receipt, among the keys of its first client.
// A server that takes only one key in a call cannot keep one.
func (j *job) askForReceipt() {
	if s := j.queue.store; s.inquirer != nil && j.scope < driver.ScopeKey {
		j.receipt = s.driver.Key("receipt-"+rand.Text(), j.ops[0].Key)
	}
}

// canInquire reports whether a receipt may settle the doubt that err leaves about j.
func (j *job) canInquire(err error) bool {
	return j.receipt != "" && err != nil && deliveryOf(err) == InDoubt
}

// inquire finds out what became of a job whose call has failed with doubt. It returns
// nil if the job now has its results, an error that says that it has not run, or else doubt.
func (j *job) inquire(doubt error) error {
	s := j.queue.store
	end := j.deadline.at.Add(inquireFor - s.Timeout)
	var c call
	for time.Now().Before(end) {
		c.reset()
		c.add(j)
		switch answered := c.inquire(s); {
		case !answered:
		case c.Err == nil:
			c.takeResults(s)
			return nil
		case deliveryOf(c.Err) == NotRun && time.Now().Before(end):
			return s.named(c.Err)
		default:
			return doubt
		}
		select {
		case <-s.ctx.Done():
			return doubt
		case <-time.After(probeEvery):
		}
	}
	return doubt
}

func (c *call) inquire(s *Store) (answered bool) {
	q := s.queueOf(c.Receipt)
	if q.isDown() {
		return false
	}
	ctx, cancel := s.callContext()
	defer cancel()
	// The answer is as old as the call, so it must not pass for the latest that has been seen.
	c.sent, c.epoch = 0, c.jobs[0].epoch
	return s.inquirer.Inquire(ctx, q.shard, &c.Call) == nil
}
