package replay

import "strings"

const (
	// traitsAfter is how many requests a client makes before it is described. Most never make so many.
	traitsAfter = 2
	maxTrait    = 120 // bytes
)

// traits say what a client mostly does, so that a reader can tell an attacker from a customer.
type traits struct {
	paths, agents commonest[string]
	statuses      commonest[int]
}

func (t *traits) add(u *use) {
	t.paths.add(u.path[:min(len(u.path), maxTrait)], strings.Clone)
	t.agents.add(u.agent[:min(len(u.agent), maxTrait)], strings.Clone)
	t.statuses.add(u.status, func(status int) int { return status })
}

// commonest is a Misra-Gries summary. It finds any value that more than a quarter of its inputs have.
type commonest[V comparable] [3]struct {
	value V
	votes int32
}

// add counts a value. It keeps a copy, so that the log's memory can be freed.
func (c *commonest[V]) add(value V, copyOf func(V) V) {
	free := -1
	for i := range c {
		if c[i].value == value {
			c[i].votes++
			return
		} else if c[i].votes == 0 {
			free = i
		}
	}
	if free >= 0 {
		c[free].value, c[free].votes = copyOf(value), 1
		return
	}
	for i := range c {
		c[i].votes--
	}
}

func (c *commonest[V]) value() V {
	best := 0
	for i := range c {
		if c[i].votes > c[best].votes {
			best = i
		}
	}
	return c[best].value
}

func (n *need) outlier() Outlier {
	o := Outlier{Client: n.name, Needs: n.peak}
	if t := n.traits; t != nil {
		o.Path, o.Status, o.Agent = t.paths.value(), t.statuses.value(), t.agents.value()
	}
	return o
}
