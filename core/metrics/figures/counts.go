package figures

import (
	"slices"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/tally"
)

// reasons are the values of the reason label. The first stands for any reason that is not listed.
var reasons = [...]core.Reason{
	"other", core.ReasonLimit, core.ReasonBanned, core.ReasonDenied, core.ReasonBusy, core.ReasonDropped, core.ReasonTimeout,
	core.ReasonNeverFits, core.ReasonStore, core.ReasonBadRequest, core.ReasonNoClient, core.ReasonCanceled, core.ReasonOverloaded,
}

var waitBounds = tally.Bounds{0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

// counts is what one rule has decided.
type counts struct {
	allowed, shadowRefused tally.Counter
	refused                [len(reasons)]tally.Counter

	waits tally.Histogram
}

func (c *counts) add(d *core.Decision) {
	switch stripe := d.Key[0]; {
	case d.Allowed:
		c.allowed.Inc(stripe)
	case d.Shadow:
		c.shadowRefused.Inc(stripe)
	default:
		c.refused[max(slices.Index(reasons[:], d.Reason), 0)].Inc(stripe)
	}
	if d.Waited > 0 {
		c.waits.Add(waitBounds, d.Waited.Seconds())
	}
}

func (c *counts) collect(out sink, rule string) {
	out.counter(decisions, c.allowed.Load(), rule, "allowed")
	out.counter(decisions, c.shadowRefused.Load(), rule, "shadow_refused")
	c.collectRefusals(out, rule, core.ReasonLimit)
	out.histogram(Waits, c.waits.Load(waitBounds), rule)
}

// collectRefusals always reports the usual reason. It reports each other reason once that has
// occurred, since most reasons never can under a given rule.
func (c *counts) collectRefusals(out sink, rule string, usual core.Reason) {
	var total uint64
	for i, reason := range reasons {
		if n := c.refused[i].Load(); n > 0 || reason == usual {
			out.counter(refusals, n, rule, string(reason))
			total += n
		}
	}
	out.counter(decisions, total, rule, "refused")
}
