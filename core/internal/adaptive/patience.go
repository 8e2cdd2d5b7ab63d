package adaptive

import "time"

const (
	// A request waits out a burst for at least burstWait, or burstLatencies baselines.
	burstWait      = 500 * time.Millisecond
	burstLatencies = 5
	// firstWait is for a service of which nothing is known yet.
	firstWait = 3 * time.Second
	// leastWait is about what a timer and the scheduler can keep to.
	leastWait = 10 * time.Millisecond
)

// Patience returns how long a request should wait for a slot. Once its like are being
// shed, the queue will not empty, and waiting adds latency and no throughput.
func (c *Controller) Patience(shedding bool) time.Duration {
	switch b := c.Baseline(); {
	case shedding && b == 0:
		return burstWait
	case shedding:
		return max(2*b, leastWait)
	case c.rounds == 0:
		return max(burstLatencies*b, firstWait)
	default:
		return max(burstLatencies*b, burstWait)
	}
}
