package overrides

import (
	"context"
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
	// Sealed is the key's description, if the store has a secret to seal it with. Older releases ignore it.
	Sealed []byte `json:"sealed,omitempty"`

	// Subject is a rule's name, or a denial's entry.
	Subject string `json:"-"`
	// Key is zero if the change is for every client.
	Key       store.Digest `json:"-"`
	At, Until time.Time    `json:"-"`
	// Terms is Limit, parsed. It has no strategy if this release cannot read Limit.
	Terms limits.Terms `json:"-"`

	// client is the key's description, once this process has seen the key or opened Sealed.
	client atomic.Pointer[string]
	secret *driver.Secret
}

// label ties a sealed description to its rule and key.
func (c *Change) label() string { return "override " + string(c.Key[:]) + c.Subject }

// seal puts the key's description in the change, if there are both a description and a secret.
func (c *Change) seal(client string, secret driver.Secret) {
	if client != "" && c.Key != (store.Digest{}) && !secret.IsZero() {
		c.Sealed = secret.Seal([]byte(client), c.label())
	}
}

type clientKey struct{}

// WithClient returns a context under which a change to a key that is given by its digest is
// recorded with client as the key's description.
func WithClient(ctx context.Context, client string) context.Context {
	return context.WithValue(ctx, clientKey{}, client)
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
func (p parser) change(n *driver.Record, secret *driver.Secret) *Change {
	c := &Change{Key: n.Key, At: n.At, secret: secret}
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

// Client returns the key's description, or "" if none was sealed and this process has not met the key.
func (c *Change) Client() string {
	if client := c.client.Load(); client != nil {
		return *client
	}
	// A description is opened only when it is asked for, as a table may have a million.
	text, err := c.secret.Open(c.Sealed, c.label())
	if err != nil {
		return ""
	}
	client := string(text)
	c.client.Store(&client)
	return client
}

// Meet gives the key its description, unless the key has a description or stands for every client.
func (c *Change) Meet(describe func() string) {
	if c.client.Load() == nil && c.Key != (store.Digest{}) {
		c.client.Store(new(describe()))
	}
}
