package replay

import "cmp"

const (
	defaultMemory = 1 << 30
	// programBytes is about what a replay takes before it has read a line.
	programBytes = 24 << 20
	// exactClients is how many clients of a rule are counted before they are sampled.
	exactClients = 250_000
	// clientBytes is about what the figures on one client take, without its meter.
	clientBytes = 350
)

// A budget shares out [Config.Memory]. A fifth is left for garbage.
type budget struct {
	counters, lines int64
	// These are for each rule.
	clients int
	meters  int64
}

func newBudget(memory int64, rules int) budget {
	memory = cmp.Or(memory, defaultMemory)
	tenth := max(memory-programBytes, memory/4) / 10
	figures := 3 * tenth / int64(max(rules, 1))
	clients := min(max(figures/2/clientBytes, 1000), exactClients)
	return budget{counters: 3 * tenth, lines: max(2*tenth, 256<<10), clients: int(clients), meters: max(figures-clients*clientBytes, 1<<20)}
}
