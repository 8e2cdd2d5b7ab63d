package strategy

// Unlimited admits everything and keeps nothing.
const Unlimited Kind = 0

type unlimited struct{}

func init() {
	define(Unlimited, definition{strategy: unlimited{}, name: "unlimited", code: "u"})
}

func (unlimited) turn(*State, *Limit, int64, int64) (wait, blocked int64) { return 0, 0 }

func (unlimited) spend(*State, *Limit, int64, int64, *Op) int64 { return 0 }

func (unlimited) restore(*State, *Limit, int64, *Op) int64 { return 0 }

func (unlimited) refund(*State, *Limit, int64, *Op) bool { return false }

func (unlimited) usage(_ *State, l *Limit, _ int64) (used, remaining, reset int64) {
	return 0, l.N, 0
}
