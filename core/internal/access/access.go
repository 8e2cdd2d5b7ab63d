// Package access holds the lists of clients that are allowed or denied outright.
package access

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/gaissmai/bart"

	"github.com/sluice/sluice/core/internal/clientip"
)

// A List is a set of addresses and users. The nil List is empty.
type List struct {
	prefixes bart.Lite
	users    map[string]bool
}

// An Entry is a user if User is set, and otherwise a network.
type Entry struct {
	User   string
	Prefix netip.Prefix
}

// Parse reads a CIDR, an address or "user:NAME".
func Parse(entry string) (Entry, error) {
	kind, user, _ := strings.Cut(strings.TrimSpace(entry), ":")
	user = strings.TrimSpace(user)
	if strings.EqualFold(kind, "user") && user != "" {
		return Entry{User: user}, nil
	}
	if prefix, ok := clientip.ParsePrefix(entry); ok {
		return Entry{Prefix: prefix.Masked()}, nil
	}
	return Entry{}, fmt.Errorf("%q is not a CIDR, an address or user:NAME", entry)
}

// String returns the canonical spelling of e.
func (e Entry) String() string {
	switch {
	case e.User != "":
		return "user:" + e.User
	case e.Prefix.IsSingleIP():
		return e.Prefix.Addr().String()
	}
	return e.Prefix.String()
}

// New reads CIDRs, addresses and "user:NAME" entries. Errors name the field.
func New(field string, entries []string) (*List, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	l := &List{users: map[string]bool{}}
	var errs []error
	for _, entry := range entries {
		switch e, err := Parse(entry); {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", field, err))
		case e.User != "":
			l.users[e.User] = true
		default:
			l.prefixes.Insert(e.Prefix)
		}
	}
	return l, errors.Join(errs...)
}

// Has reports whether the list has the canonical address or the user.
func (l *List) Has(addr netip.Addr, user string) bool {
	return l != nil && (l.prefixes.Contains(addr) || l.users[user])
}

// HasUsers reports whether Has needs to know the user.
func (l *List) HasUsers() bool { return l != nil && len(l.users) > 0 }

// Lists holds the clients that no rule limits, and the clients that are always refused.
type Lists struct{ Allow, Deny *List }

// NewLists reads both lists. Errors start with prefix.
func NewLists(prefix string, allow, deny []string) (l Lists, _ error) {
	var allowErr, denyErr error
	l.Allow, allowErr = New(prefix+"Allow", allow)
	l.Deny, denyErr = New(prefix+"Deny", deny)
	return l, errors.Join(allowErr, denyErr)
}

// HasUsers reports whether either list needs to know the user.
func (l Lists) HasUsers() bool { return l.Allow.HasUsers() || l.Deny.HasUsers() }

// Denies reports whether the deny list has the client, or an IPv4 address that is embedded in the
// client's IPv6 address.
func (l *Lists) Denies(addr netip.Addr, user string) bool {
	return l.Deny != nil && (l.Deny.Has(addr, user) || addr.Is6() && l.Deny.Has(clientip.Origin(addr), ""))
}
