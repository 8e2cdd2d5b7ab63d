package slots

import (
	"cmp"
	"container/heap"
	"container/list"
	"slices"

	"github.com/sluice/sluice/core/internal/quota"
)

// An order decides which waiter in a queue goes next: the highest priority, then the tenant that holds
// the fewest slots, then the tenant that was served longest ago, then the waiter with the lowest
// number. Each operation takes time logarithmic in the number of tenants.
type order struct {
	length   int
	byTenant map[uint64][]*flow
	next     flows // The flow to serve is on top.
	longest  flows // The flow to take a victim from is on top.
	drop     bool  // If set, the victim is the first of its flow, and otherwise the last.
}

// A flow holds the waiters of one rank. It exists only while it has waiters.
type flow struct {
	quota.Rank
	waiters  list.List // The elements are of type *waiter, ordered by number.
	held     int       // The flow's tenant holds this many slots.
	sequence int64     // Among flows that are otherwise equal, the lowest goes first.
	index    [2]int    // These are the flow's positions in order.next and order.longest.
}

func (f *flow) first() *waiter { return f.waiters.Front().Value.(*waiter) }
func (f *flow) last() *waiter  { return f.waiters.Back().Value.(*waiter) }

func newOrder(drop bool) *order {
	o := &order{byTenant: map[uint64][]*flow{}, drop: drop}
	o.next = flows{which: 0, compare: func(a, b *flow) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.held, b.held), cmp.Compare(a.sequence, b.sequence))
	}}
	o.longest = flows{which: 1, compare: func(a, b *flow) int {
		tie := cmp.Compare(b.last().number, a.last().number)
		if o.drop {
			tie = cmp.Compare(a.first().number, b.first().number)
		}
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.waiters.Len()+b.held, a.waiters.Len()+a.held), tie)
	}}
	return o
}

// first returns the waiter that gets the next slot. The order must not be empty.
func (o *order) first() *waiter { return o.next.all[0].first() }

// victim returns the waiter to drop when the queue is full. The victim has the lowest priority, and
// belongs to the tenant that has asked for the most. The order must not be empty.
func (o *order) victim(drop bool) *waiter {
	if drop != o.drop {
		o.drop = drop
		heap.Init(&o.longest)
	}
	if drop {
		return o.longest.all[0].first()
	}
	return o.longest.all[0].last()
}

// add adds w. held is how many slots its tenant holds.
func (o *order) add(w *waiter, held int) {
	o.length++
	rank := w.demand.Rank
	if i := slices.IndexFunc(o.byTenant[rank.Tenant], func(f *flow) bool { return f.Rank == rank }); i >= 0 {
		w.flow = o.byTenant[rank.Tenant][i]
		w.element = w.flow.insert(w)
		o.fix(w.flow)
		return
	}
	w.flow = &flow{Rank: rank, held: held, sequence: w.number}
	w.element = w.flow.waiters.PushBack(w)
	o.byTenant[rank.Tenant] = append(o.byTenant[rank.Tenant], w.flow)
	heap.Push(&o.next, w.flow)
	heap.Push(&o.longest, w.flow)
}

// insert puts w in order of number. Its position is at one end, unless w has moved here from another
// queue.
func (f *flow) insert(w *waiter) *list.Element {
	if w.number < f.first().number {
		return f.waiters.PushFront(w)
	}
	before := f.waiters.Back()
	for before.Value.(*waiter).number > w.number {
		before = before.Prev()
	}
	return f.waiters.InsertAfter(w, before)
}

func (o *order) remove(w *waiter) {
	o.length--
	f := w.flow
	if f.waiters.Len() > 1 {
		f.waiters.Remove(w.element)
		o.fix(f)
		return
	}
	heap.Remove(&o.next, f.index[0])
	heap.Remove(&o.longest, f.index[1])
	o.byTenant[f.Tenant] = slices.DeleteFunc(o.byTenant[f.Tenant], func(other *flow) bool { return other == f })
	if len(o.byTenant[f.Tenant]) == 0 {
		delete(o.byTenant, f.Tenant)
	}
}

// setHeld records how many slots the tenant now holds.
func (o *order) setHeld(tenant uint64, held int) {
	for _, f := range o.byTenant[tenant] {
		f.held = held
		o.fix(f)
	}
}

func (o *order) fix(f *flow) {
	heap.Fix(&o.next, f.index[0])
	heap.Fix(&o.longest, f.index[1])
}

// all yields every waiter.
func (o *order) all(yield func(*waiter) bool) {
	for _, f := range o.next.all {
		for e := f.waiters.Front(); e != nil; e = e.Next() {
			if !yield(e.Value.(*waiter)) {
				return
			}
		}
	}
}

// flows implements [heap.Interface].
type flows struct {
	all []*flow
	// which selects the element of flow.index that belongs to this heap.
	which   int
	compare func(a, b *flow) int
}

func (h *flows) Len() int           { return len(h.all) }
func (h *flows) Less(i, j int) bool { return h.compare(h.all[i], h.all[j]) < 0 }

func (h *flows) Swap(i, j int) {
	h.all[i], h.all[j] = h.all[j], h.all[i]
	h.all[i].index[h.which] = i
	h.all[j].index[h.which] = j
}

func (h *flows) Push(x any) {
	f := x.(*flow)
	f.index[h.which] = len(h.all)
	h.all = append(h.all, f)
}

func (h *flows) Pop() any {
	last := len(h.all) - 1
	f := h.all[last]
	h.all = slices.Delete(h.all, last, last+1)
	return f
}
