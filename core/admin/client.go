package admin

import (
	"cmp"
	"encoding/hex"
	"maps"
	"net/netip"
	"strings"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/keypart"
)

const maxKeptText = 256

// A sighting is what one of this replica's tables keeps about a client under a rule.
type sighting struct {
	// last is the second of the latest request that the table has counted.
	last int64
	// name is "" until the client is worth showing.
	rule, name string
	key        core.KeyDigest
	// user, plan and parts choose the client's limit.
	user, plan string
	// parts has the parts of the key that may be shown. The map is never changed.
	parts map[string]string
	ip    netip.Addr
	// limit is what the rule chose for the client's last request outside an override.
	limit core.Limit
}

// see notes a request of the client. It allocates only if a described client has a new plan.
func (s *sighting) see(d *core.Decision, now int64) {
	s.last = max(s.last, now)
	s.limit = cmp.Or(d.RuleLimit(), s.limit)
	if s.name != "" && s.plan != d.Request.Plan {
		s.plan = kept(d.Request.Plan)
	}
}

// describe notes who the client is.
func (s *sighting) describe(d *core.Decision) {
	s.rule = d.Rule
	s.name = d.Client()
	s.key = d.Key
	s.user = kept(d.Request.User)
	s.plan = kept(d.Request.Plan)
	s.ip = d.Request.IP
	s.parts = d.Parts()
	maps.DeleteFunc(s.parts, func(name, value string) bool {
		// An outgoing call's host may stand in for a part, but is not itself a part.
		return value == "" || len(value) > maxKeptText || name == keypart.Callee
	})
}

// kept returns a copy of s that pins no request in memory, or "" if s is too long.
func kept(s string) string {
	if len(s) > maxKeptText {
		return ""
	}
	return strings.Clone(s)
}

// A client is a sighting as a summary has it.
type client struct {
	Rule string `json:"rule,omitempty"`
	// Digest is the key's. If NoKey is set, no key was read and it is the name's.
	Digest string `json:"digest"`
	NoKey  bool   `json:"no_key,omitempty"`
	// Name and Key are left out of a summary that is not sealed.
	Name       string            `json:"name,omitempty"`
	Key        map[string]string `json:"key,omitempty"`
	Plan       string            `json:"plan,omitempty"`
	RuleLimit  string            `json:"rule_limit,omitempty"`
	SecondsAgo int64             `json:"seconds_ago,omitempty"`
}

func (s *sighting) client(now int64) client {
	c := client{Rule: s.rule, Name: s.name, SecondsAgo: max(now-s.last, 0)}
	if s.key == (core.KeyDigest{}) {
		digest := keypart.Digest([]byte(s.name))
		c.Digest = hex.EncodeToString(digest[:])
		c.NoKey = true
		return c
	}
	c.Digest = hex.EncodeToString(s.key[:])
	c.Plan = s.plan
	c.RuleLimit = limitText(s.limit)
	c.Key = map[string]string{}
	maps.Copy(c.Key, s.parts)
	if s.user != "" {
		c.Key["user"] = s.user
	}
	if s.ip.IsValid() && strings.Contains(" "+s.name, " ip=") {
		c.Key["ip"] = s.ip.String()
	}
	return c
}

// A clientID is the same for one client under one rule on every replica.
type clientID struct{ rule, digest string }

func (c *client) id() clientID { return clientID{c.Rule, c.Digest} }

// compare orders the clients that rank alike.
func (c *client) compare(other *client) int {
	return cmp.Or(cmp.Compare(c.Rule, other.Rule), cmp.Compare(c.Name, other.Name), cmp.Compare(c.Digest, other.Digest))
}

// merge takes in the same client from a summary of the given age, and reports whether that is its
// latest sighting. The latest gives the plan and the limit, and any sighting may give the name.
func (c *client) merge(other client, age int64) (latest bool) {
	other.SecondsAgo += age
	latest = c.Digest == "" || other.SecondsAgo < c.SecondsAgo
	if latest {
		*c, other = other, *c
	}
	if c.Name == "" {
		c.Name = other.Name
		c.Key = other.Key
	}
	c.RuleLimit = cmp.Or(c.RuleLimit, other.RuleLimit)
	return latest
}

// conceal removes all that could name the client. A plan stays only if rule, which may be nil, lists it.
func (c *client) conceal(rule *core.Rule) {
	c.Name = ""
	c.Key = nil
	if rule == nil || rule.Plans[c.Plan] == (core.Limit{}) {
		c.Plan = ""
	}
}

// query returns the query that names the client's key, or nil if no key was read.
func (c *client) query() *query {
	if c.NoKey {
		return nil
	}
	return &query{Rule: c.Rule, Digest: c.Digest, Key: c.Key, Plan: c.Plan, RuleLimit: c.RuleLimit}
}
