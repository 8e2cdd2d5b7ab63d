package overrides

import (
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/store"
)

// The actions. They are stored, so they never change.
const (
	Limit  = "limit"
	Clear  = "clear"
	Deny   = "deny"
	Undeny = "undeny"
	Ban    = "ban"
	Unban  = "unban"
	Reset  = "reset"
)

// undoes gives the action that each of these puts an end to.
var undoes = map[string]string{Clear: Limit, Undeny: Deny, Unban: Ban, Reset: Ban}

// A Change is what an operator has done. Its JSON is a note's text, in storage format 1.
type Change struct {
	Action   string `json:"action"`
	Limit    string `json:"limit,omitempty"` // that is set, or that a ban is kept under, in its text form
	Operator string `json:"operator,omitempty"`
	Replica  string `json:"replica,omitempty"`

	Subject   string       `json:"-"` // a rule's name, or a denial's entry
	Key       store.Digest `json:"-"` // zero for every client
	At, Until time.Time    `json:"-"`
	Terms     limits.Terms `json:"-"` // of Limit; with no strategy if this release cannot read that

	client atomic.Pointer[string] // the key's description, once this process has met it
}

func (c *Change) note(life time.Duration) (store.Note, error) {
	kind, removes := undoes[c.Action]
	if !removes {
		kind = c.Action
	}
	text, err := json.Marshal(c)
	return store.Note{Topic: kind + " " + c.Subject, Key: c.Key, Text: string(text), Life: life, Remove: removes}, err
}

// A parser remembers the limits that it has read, since many overrides have few between them.
type parser map[string]limits.Terms

// change reads a note. One that makes no sense has no action.
func (p parser) change(n *store.Note) *Change {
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
		c.Terms, p[c.Limit] = terms, terms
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

// Meet gives the key its description, unless it has one or stands for every client.
func (c *Change) Meet(describe func() string) {
	if c.client.Load() == nil && c.Key != (store.Digest{}) {
		c.client.Store(new(describe()))
	}
}
