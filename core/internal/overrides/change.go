package overrides

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/driver"
)

// These are the actions. Their names are stored, so they never change.
const (
	Limit  = "limit"
	Clear  = "clear"
	Deny   = "deny"
	Undeny = "undeny"
	Ban    = "ban"
	Unban  = "unban"
	Reset  = "reset"
)

// undoes maps an action to the action that it ends.
var undoes = map[string]string{Clear: Limit, Undeny: Deny, Unban: Ban, Reset: Ban}

// A Change is what an operator has done. Its JSON is a record's text, in storage format 1.
type Change struct {
	Action string `json:"action"`
	// Limit is the text form of the limit that is set, or that a ban is kept under.
	Limit    string `json:"limit,omitempty"`
	Operator string `json:"operator,omitempty"`
	Replica  string `json:"replica,omitempty"`

	// Subject is a rule's name, or a denial's entry.
	Subject string `json:"-"`
	// Key is zero if the change is for every client.
	Key       store.Digest `json:"-"`
	At, Until time.Time    `json:"-"`
	// Terms is Limit, parsed. It has no strategy if this release cannot read Limit.
	Terms limits.Terms `json:"-"`

	// client is the key's description, once this process has seen the key.
	client atomic.Pointer[string]
}

func (c *Change) record(life time.Duration) (driver.Record, error) {
	kind, removes := undoes[c.Action]
	if !removes {
		kind = c.Action
	}
	text, err := json.Marshal(c)
	return driver.Record{Topic: kind + " " + c.Subject, Key: c.Key, Text: string(text), Life: life, Remove: removes}, err
}

// A parser caches the limits that it has read, since many overrides share a few limits.
type parser map[string]limits.Terms

// change reads a record. One that makes no sense has no action.
func (p parser) change(n *driver.Record) *Change {
	c := &Change{Key: n.Key, At: n.At}
	if json.Unmarshal([]byte(n.Text), c) != nil {
		c.Action = ""
	}
	if _, c.Subject, _ = strings.Cut(n.Topic, " "); n.Life > 0 {
		c.Until = n.At.Add(n.Life)
	}
	if terms, known := p[c.Limit]; known || c.Limit == "" {
		c.Terms = terms
	} else if terms, err := limits.Parse(c.Limit); err == nil {
		c.Terms = terms
		p[c.Limit] = terms
	}
	return c
}

// Client returns the key's description, or "" if this process has not met the key.
func (c *Change) Client() string {
	if client := c.client.Load(); client != nil {
		return *client
	}
	return ""
}

// Meet gives the key its description, unless the key has a description or stands for every client.
func (c *Change) Meet(describe func() string) {
	if c.client.Load() == nil && c.Key != (store.Digest{}) {
		c.client.Store(new(describe()))
	}
}
