package remote

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

const (
	// keptRemovals is how many removals a replica remembers, so that no other puts back what they removed.
	keptRemovals = 1000
	// searchedRecords is how far back in the log a replica looks for the removals of others.
	searchedRecords = 10_000
	restoredAtOnce  = 500
)

// A field is what a record is about. A later record takes the place of an earlier one.
type field struct {
	topic string
	key   store.Digest
}

func fieldOf(r *driver.Record) field { return field{r.Topic, r.Key} }

// knownRecords is the latest record of each field, on the server's clock.
type knownRecords struct {
	latest  map[field]driver.Record
	sweepAt int       // a number of fields
	readAt  time.Time // when the last of them was read
	epoch   *epoch    // in which the server was last seen to have them all, or nil
}

func (k *knownRecords) isEmpty() bool { return len(k.latest) == 0 }

func (k *knownRecords) read(page *driver.Page, whole bool, e *epoch) {
	if k.epoch = e; whole || k.latest == nil {
		k.latest = map[field]driver.Record{}
	}
	for _, r := range page.Records {
		k.latest[fieldOf(&r)] = r
	}
	if len(page.Records) == 0 {
		return
	}
	if k.readAt = page.Now; len(k.latest) > k.sweepAt {
		k.sweep(page.Now)
	}
}

// sweep forgets the oldest of the records that are not in force.
func (k *knownRecords) sweep(now time.Time) {
	var ended []driver.Record
	for _, r := range k.latest {
		if hasEnded(&r, now) {
			ended = append(ended, r)
		}
	}
	slices.SortFunc(ended, byTime)
	for _, r := range ended[:max(len(ended)-keptRemovals, 0)] {
		delete(k.latest, fieldOf(&r))
	}
	k.sweepAt = 2*len(k.latest) + keptRemovals
}

// hasEnded reports whether all that r still does is to take the place of earlier records.
func hasEnded(r *driver.Record, now time.Time) bool {
	return r.Remove || r.Life > 0 && !r.At.Add(r.Life).After(now)
}

func byTime(a, b driver.Record) int { return a.At.Compare(b.At) }

// lacks reports whether r should take the place of what k has of its field. Of two with one time, a removal wins.
func (k *knownRecords) lacks(r *driver.Record) bool {
	other, ok := k.latest[fieldOf(r)]
	return !ok || r.At.After(other.At) || r.At.Equal(other.At) && r.Remove && !other.Remove
}

// epoch returns the present epoch of the log's server. It waits for a new shard's first
// attempt to find that, so that the records which are read next have one.
func (l *log) epoch() *epoch {
	if l.store.volatile == nil {
		return nil
	}
	q := l.queue()
	if q.awaitOpen(); q != l.queue() { // the driver has found its shards
		q = l.queue()
		q.awaitOpen()
	}
	v := q.server()
	if v == nil {
		return nil
	}
	if v.epoch.Load() == nil {
		_ = q.confirm() // If this fails too, so will the read.
	}
	return v.epoch.Load()
}

// restore appends again, with their own times, the records that the server has lost and
// no other replica has put back or outdated. It returns the epoch in which it has done so.
func (l *log) restore() (*epoch, error) {
	q := l.queue()
	if err := q.confirm(); err != nil {
		return nil, err
	}
	e := l.epoch()
	if e == nil || l.known.readAt.UnixMicro() < l.known.epoch.survivedUntil(e) {
		return e, nil
	}
	l.store.reportLoss(e)
	own := slices.SortedFunc(maps.Values(l.known.latest), byTime)
	stored := knownRecords{sweepAt: math.MaxInt}
	page := driver.Page{Gap: true}
	for {
		var err error
		whole := page.Gap
		if whole {
			if page, err = l.readWhole(searchedRecords); err != nil {
				return nil, err
			}
		}
		stored.read(&page, whole, nil)
		var missing []driver.Record
		for len(own) > 0 && !stored.lacks(&own[0]) {
			own = own[1:]
		}
		for i := 0; i < len(own) && len(missing) < restoredAtOnce; i++ {
			if stored.lacks(&own[i]) {
				missing = append(missing, own[i])
			}
		}
		if missing == nil {
			return e, nil
		}
		after := page.Version
		if page, err = l.call(func(ctx context.Context) (driver.Page, error) { return l.driver.Append(ctx, after, missing) }); err != nil {
			return nil, err
		}
	}
}
