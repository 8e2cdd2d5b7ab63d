package driver

import (
	"slices"

	"github.com/sluice/sluice/core/strategy"
)

// A Call is the batches of one or more requests. A server applies them in order, at one
// time on its own clock, and no other call sees a part of that.
type Call struct {
	Keys   []string // distinct
	Limits []strategy.Limit
	Steps  []Step

	// Receipt is set only for an [Inquirer]. It is the key under which to keep the answer, or "".
	Receipt string
	// Epoch is set only for a [Volatile] driver, whose comment explains it and Begin.
	Epoch string
	Begin bool

	Err error // set by the driver

	// Apply sets the rest.
	Now     int64               // the server's time, in microseconds since the Unix epoch
	Values  []string            // for each key, what the server had before the call, or ""
	States  []KeyState          // for each key, what it has afterwards
	Results []strategy.Decision // for each step, Times over
}

// A Step is one operation of a call.
type Step struct {
	strategy.Op
	Key, Limit int  // places in the call's lists
	Soft       bool // its refusal does not stop its batch
	// Batch is the number of steps in the batch that starts here, and 0 in the rest of them.
	Batch int
	// Times is how many requests in a row make this step. It is above 1 only for a lone Spend.
	Times int
}

// A KeyState is a key's state after a call.
type KeyState struct {
	strategy.State
	Kind    strategy.Kind
	Changed bool // the server must save it until it expires, or delete it if it has
}

// Apply works out the call's results from the server's time and the values that its keys had,
// as [strategy.State.Encode] writes them. A driver whose server has no arithmetic of its own
// then saves the States that have changed.
func (c *Call) Apply(now int64, values []string) {
	c.Now, c.Values, c.Results = now, values, c.Results[:0]
	c.States = slices.Grow(c.States[:0], len(c.Keys))[:len(c.Keys)]
	for i := range c.Steps {
		c.States[c.Steps[i].Key].Kind = c.Limits[c.Steps[i].Limit].Kind
	}
	for k := range c.States {
		c.States[k].Decode(values[k], c.States[k].Kind)
		c.States[k].Changed = false
	}
	commit := true
	for i := range c.Steps {
		step := &c.Steps[i]
		if step.Batch > 0 {
			commit = step.Batch == 1 || c.admits(c.Steps[i:i+step.Batch])
		}
		if step.Times == 1 || !c.spendTogether(step) {
			for range step.Times {
				c.apply(step, &step.Op, commit)
			}
		}
	}
}

// admits reports whether every step that can refuse the batch allows it.
func (c *Call) admits(batch []Step) bool {
	for i := range batch {
		if step := &batch[i]; !step.Soft && step.Verb.Asks() && !c.allows(step, &step.Op) {
			return false
		}
	}
	return true
}

func (c *Call) allows(step *Step, op *strategy.Op) bool {
	verdict, _ := strategy.Judge(&c.States[step.Key].State, &c.Limits[step.Limit], op, c.Now)
	return verdict == strategy.Allowed
}

func (c *Call) apply(step *Step, op *strategy.Op, commit bool) {
	c.Results = append(c.Results, strategy.Decision{})
	if s := &c.States[step.Key]; strategy.Apply(&s.State, &c.Limits[step.Limit], op, c.Now, commit, &c.Results[len(c.Results)-1]) {
		s.Changed = true
	}
}

// spendTogether decides all the times of a step as one sum, and reports whether that fits.
// The script in Redis does the same, and a sum may round differently from its parts.
func (c *Call) spendTogether(step *Step) bool {
	sum := strategy.Op{Cost: step.Cost * int64(step.Times)}
	if !c.allows(step, &sum) {
		return false
	}
	c.apply(step, &sum, true)
	first := len(c.Results) - 1
	all := c.Results[first]
	c.Results = c.Results[:first]
	for later := step.Times - 1; later >= 0; later-- {
		c.Results = append(c.Results, all.Before(&c.Limits[step.Limit], int64(later)*step.Cost))
	}
	return true
}
