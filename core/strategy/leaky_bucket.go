package strategy

// LeakyBucket lets a request go when all before it have drained, and turns it
// away while more than Slack is ahead of it.
const LeakyBucket Kind = 2

type leakyBucket struct{ tokenBucket }

func init() {
	define(LeakyBucket, definition{strategy: leakyBucket{}, name: "leaky_bucket", code: "lb", bucket: true})
}

func (leakyBucket) turn(s *State, l *Limit, now, _ int64) (wait, blocked int64) {
	return s.timeTo(l, now, 0), s.timeTo(l, now, l.Slack)
}

func (leakyBucket) usage(s *State, l *Limit, now int64) (used, remaining, reset int64) {
	return s.bucketUsage(l, now, l.Slack+1)
}
