package remote

import (
	"encoding/json"

	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
	"github.com/sluice/sluice/core/strategy"
)

// Several replicas may each know another state of a key that a server has lost, and a part of it may
// have survived. The key's past is the greater of that survivor and the latest state that any replica
// knew. A record beside the key has both. A replica that knows better puts the new past in place of
// the old one, so nothing counts twice, and what was spent or refunded since the loss stays.

const restoredSuffix = ":restored"

// A restoredRecord is the value beside a key. Times are on the server's clock.
type restoredRecord struct {
	Epoch    string `json:"epoch,omitempty"` // in which Survivor was read
	Survivor []byte `json:"survivor,omitempty"`
	Latest   []byte `json:"latest,omitempty"`
	// When the usage and the ban in Latest were seen.
	UsageAt int64 `json:"usage_at,omitempty"`
	BanAt   int64 `json:"ban_at,omitempty"`
	// The last reset and unban that Survivor allows for.
	ResetAt int64 `json:"reset_at,omitempty"`
	UnbanAt int64 `json:"unban_at,omitempty"`
	Expires int64 `json:"expires"`
}

// A restoration puts back one key.
type restoration struct {
	store.Op // its key and counter
	swap     driver.Swap

	state            strategy.State // Of slots, it has only this process's.
	seenIn           *epoch
	usageAt, banAt   int64 // When those parts of the state were seen, or 0 to leave one alone.
	resetAt, unbanAt int64 // The reset and the unban that the server may lack, or 0.
	expires          int64
	moved            bool // The key was seen on another shard.
	leftBehind       bool // Its value has not moved with it.
	// intact says that the server has not lost the key. It is about to be cleared, and only the record is written.
	intact bool
}

// plan sets the writes for the values that the swap expects, and reports whether the server had lost any of the state.
func (r *restoration) plan(e *epoch) (lost bool) {
	limit, now := &r.Counter.Limit, r.swap.Now
	var record restoredRecord
	_ = json.Unmarshal([]byte(r.swap.Values[0]), &record) // Anything else reads as no record.
	if !r.intact && (record.Epoch != e.ID && (!e.Empty || r.moved) || r.leftBehind) {
		record.Epoch, record.Survivor, record.Latest = e.ID, []byte(r.swap.Values[1]), nil
	}
	old := record.past(limit, now)
	newUsage, newBan := record.learn(r)
	text, _ := json.Marshal(record) // It fails on no such value.
	r.swap.Writes = []driver.Write{{Value: text, Expires: record.Expires}}
	if r.intact {
		return false
	}

	var current strategy.State
	current.Decode(r.swap.Values[1], limit.Kind)
	usedBefore, banBefore := usage(r.swap.Values[1], limit, now)
	past := record.past(limit, now)
	if limit.Kind == strategy.Concurrency {
		current.AddSlots(now, &r.state)
	} else if newUsage {
		current.Add(limit, now, &past) // first, since a part of the old past may have been refunded
		current.Subtract(limit, now, &old)
	}
	if newBan {
		if current.Ban == old.Ban {
			current.Ban = strategy.BanState{}
		}
		current.Ban.Raise(now, past.Ban)
	}
	value := current.Encode(nil, limit.Kind)
	r.swap.Writes = append(r.swap.Writes, driver.Write{Value: value, Expires: current.Expires()})
	used, ban := usage(string(value), limit, now)
	// Another replica may have restored it all already.
	known, _ := usage(string(r.state.Encode(nil, limit.Kind)), limit, now)
	survived, _ := usage(string(record.Survivor), limit, now)
	return used != usedBefore || ban != banBefore || known > survived && r.usageAt > record.ResetAt
}

// past returns the part of the key's state that stems from before the loss.
func (record *restoredRecord) past(limit *strategy.Limit, now int64) strategy.State {
	var past, latest strategy.State
	past.Decode(string(record.Survivor), limit.Kind)
	latest.Decode(string(record.Latest), limit.Kind)
	past.Raise(limit, now, &latest)
	past.Ban.Raise(now, latest.Ban)
	return past
}

// learn takes in what r knows, and reports which parts of the past that may have changed.
func (record *restoredRecord) learn(r *restoration) (newUsage, newBan bool) {
	kind := r.Counter.Limit.Kind
	var survivor, latest strategy.State
	survivor.Decode(string(record.Survivor), kind)
	latest.Decode(string(record.Latest), kind)
	if r.resetAt > record.ResetAt {
		survivor, record.ResetAt, newUsage = strategy.State{Ban: survivor.Ban}, r.resetAt, true
	}
	if r.unbanAt > record.UnbanAt {
		survivor.Ban, record.UnbanAt, newBan = strategy.BanState{}, r.unbanAt, true
	}
	// Of two states with one time, that which follows a reset or an unban is the later.
	if r.usageAt > record.UsageAt || r.usageAt == record.UsageAt && newUsage {
		ban := latest.Ban
		latest = r.state
		latest.Ban, record.UsageAt, newUsage = ban, r.usageAt, true
	}
	if r.banAt > record.BanAt || r.banAt == record.BanAt && newBan {
		latest.Ban, record.BanAt, newBan = r.state.Ban, r.banAt, true
	}
	record.Survivor, record.Latest = encodeUnlessFresh(&survivor, kind), encodeUnlessFresh(&latest, kind)
	record.Expires = max(record.Expires, r.expires, survivor.Expires())
	return newUsage, newBan
}

func encodeUnlessFresh(s *strategy.State, kind strategy.Kind) []byte {
	if s.Expires() == 0 {
		return nil
	}
	return s.Encode(nil, kind)
}

// usage returns what a key with the given value has used, and how long its ban has to go.
func usage(value string, limit *strategy.Limit, now int64) (used, ban int64) {
	var s strategy.State
	var d strategy.Decision
	s.Decode(value, limit.Kind)
	strategy.Apply(&s, limit, &strategy.Op{Verb: strategy.Check}, now, false, &d)
	return d.Used, d.Ban
}
