package replay

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/core"
)

// A ranking counts the clients that are refused, and finds those that are refused most.
type ranking struct {
	all       census[struct{}]
	offenders map[uint64]Offender
}

func newRanking(size int) ranking {
	return ranking{newCensus[struct{}](size), map[uint64]Offender{}}
}

func (r *ranking) add(client uint64, d *core.Decision) {
	o, known := r.offenders[client]
	if !known {
		if len(r.offenders) >= r.all.size {
			r.forgetLesser()
		}
		if r.all.samples(client) {
			r.all.add(client, struct{}{})
		}
		o.Client = d.Client()
	}
	o.Refused++
	r.offenders[client] = o
}

// forgetLesser keeps at most the half that have been refused most.
func (r *ranking) forgetLesser() {
	counts := make([]int64, 0, len(r.offenders))
	for _, o := range r.offenders {
		counts = append(counts, o.Refused)
	}
	slices.Sort(counts)
	r.offenders = filter(r.offenders, func(_ uint64, o Offender) bool { return o.Refused > counts[len(counts)/2] })
}

// first returns the n most refused clients.
func (r *ranking) first(n int) []uint64 {
	type ranked struct {
		client uint64
		Offender
	}
	all := make([]ranked, 0, len(r.offenders))
	for client, o := range r.offenders {
		all = append(all, ranked{client, o})
	}
	slices.SortFunc(all, func(a, b ranked) int {
		if a.Refused != b.Refused {
			return cmp.Compare(b.Refused, a.Refused)
		}
		return cmp.Compare(a.Client, b.Client)
	})
	clients := make([]uint64, min(n, len(all)))
	for i := range clients {
		clients[i] = all[i].client
	}
	return clients
}

func (r *ranking) top(n int) []Offender {
	top := []Offender{}
	for _, client := range r.first(n) {
		top = append(top, r.offenders[client])
	}
	return top
}
