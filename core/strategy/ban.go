package strategy

// BanState is a key's record of bans.
type BanState struct {
	End     int64 // of the latest ban
	Forget  int64 // when the strikes expire; not before End
	Strikes uint8
	Paused  bool // the latest is a pause
}

const maxStrikes = 50 // doubles any ban past MaxSpan

func (b *BanState) verdict() Verdict {
	if b.Paused {
		return Paused
	}
	return Banned
}

// strike starts a ban twice as long as the last, or of span if that is not 0.
// While one runs it starts none, so that a burst of requests earns one ban.
func (b *BanState) strike(l *Limit, now, span int64) {
	if b.End > now && !b.Paused {
		b.extend(now, span, false)
		return
	}
	if b.Forget <= now {
		b.Strikes = 0
	}
	if span == 0 {
		span = int64(min(float64(l.Ban)*float64(int64(1)<<b.Strikes), float64(l.BanMax)))
	}
	b.End, b.Paused = max(b.End, now+span), false
	b.Forget = b.End
	if l.BanMax > l.Ban {
		// A repeat may need a whole window to show.
		b.Forget += max(l.BanMax, l.Window)
	}
	b.Strikes = min(b.Strikes+1, maxStrikes)
}

// extend makes a ban or a pause last for at least span. Together they are a ban.
func (b *BanState) extend(now, span int64, pause bool) {
	b.Paused = pause && (b.Paused || b.End <= now)
	b.End = max(b.End, now+span)
	b.Forget = max(b.Forget, now+span)
}
