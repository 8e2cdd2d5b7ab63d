package admin

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/overrides"
)

// otherReplicas has the summaries that were last read from the store.
type otherReplicas struct {
	mu      sync.Mutex
	decoded map[version]*summary // A summary is nil if it cannot be read, and is never changed.
	list    []*summary
}

// A version is one summary of one replica.
type version struct {
	id string
	at time.Time
}

func (o *otherReplicas) last() []*summary {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.list
}

// readOthers returns the other replicas' summaries by name, and says why if some may be missing or old.
func (h *Handler) readOthers(ctx context.Context) (_ []*summary, problem string) {
	if h.link.Fleet == nil {
		return nil, ""
	}
	stored, err := h.link.Fleet.Read(ctx)
	o := &h.others
	o.mu.Lock()
	defer o.mu.Unlock()
	decoded := map[version]*summary{}
	var list []*summary
	for _, raw := range stored {
		if raw.Replica == h.link.ID {
			continue
		}
		v := version{raw.Replica, raw.At}
		s, known := o.decoded[v]
		if !known {
			s = h.decodeSummary(raw.Replica, raw.Data, raw.At)
		}
		decoded[v] = s
		if s != nil {
			list = append(list, s)
		}
	}
	slices.SortFunc(list, func(a, b *summary) int { return cmp.Or(cmp.Compare(a.Replica, b.Replica), cmp.Compare(a.id, b.id)) })
	o.decoded = decoded
	o.list = list
	if err != nil {
		problem = fmt.Sprintf("the other replicas' summaries cannot be read: %v", err)
	} else if unreadable := len(decoded) - len(list); unreadable > 0 {
		problem = fmt.Sprintf("%d of the replicas on this store have another Secret, so they share neither counts nor summaries with this one", unreadable)
	}
	return list, problem
}

// known returns what this replica knows of clients without a call: its own tables, and the summaries that it last read.
func (h *Handler) known(now int64) []*summary {
	own := &summary{Second: now, at: now, Refused: h.refused.list(now), Nearest: h.nearClients(now)}
	return append([]*summary{own}, h.others.last()...)
}

// recall finds what the fleet knows of q's client, whose entry may be from another replica's page.
// It returns a context under which a change to the client is recorded with its name.
func (h *Handler) recall(ctx context.Context, q *query) context.Context {
	h.readOthers(ctx)
	digest, err := parseDigest(q.Digest)
	if err != nil {
		return ctx
	}
	text := hex.EncodeToString(digest[:])
	if name := h.sightings(func(c *client) bool { return c.Digest == text }).name; name != "" {
		h.names.remember(digest, name)
	}
	return overrides.WithClient(ctx, h.names.find(digest))
}

// sightings is the latest that any replica has seen of a client. Each field is zero if nothing is known.
type sightings struct {
	name    string
	limit   core.Limit // The rule chose this limit.
	refusal *refusal
}

// sightingsOf returns what has been seen of k under its rule.
func (h *Handler) sightingsOf(k *key) sightings {
	digest := hex.EncodeToString(k.request.Digest[:])
	return h.sightings(func(c *client) bool {
		if k.request.Digest != (core.KeyDigest{}) {
			return c.Rule == k.rule.Name && c.Digest == digest
		}
		return c.Rule == k.rule.Name && c.Name == k.usage.Client
	})
}

func (h *Handler) sightings(matches func(*client) bool) (found sightings) {
	now := h.second()
	var latest client
	for _, s := range h.known(now) {
		age := s.age(now)
		for i := range s.Nearest {
			if c := &s.Nearest[i]; matches(&c.client) && c.SecondsAgo+age < historySeconds {
				latest.merge(c.client, age)
			}
		}
		for i := range s.Refused {
			c := &s.Refused[i]
			if !matches(&c.client) || c.SecondsAgo+age >= historySeconds {
				continue
			}
			latest.merge(c.client, age)
			if found.refusal == nil || c.SecondsAgo+age < found.refusal.SecondsAgo {
				found.refusal = &refusal{c.Reason, c.Cost, c.Capacity, c.SecondsAgo + age}
			}
		}
	}
	found.name = latest.Name
	_ = found.limit.UnmarshalText([]byte(latest.RuleLimit)) // A limit that this release cannot read is not known.
	return found
}
