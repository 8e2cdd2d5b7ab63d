package admin

import (
	"cmp"
	"strings"
	"sync"

	"github.com/sluice/sluice/core"
)

const namesPerGeneration = 2048

// names remembers whose the digests are that operators have lately been shown,
// so that a client is still named once it has left the list that it was in.
type names struct {
	mu             sync.Mutex
	current, older map[core.KeyDigest]string
}

// remember keeps a client's name until namesPerGeneration others have followed it.
func (n *names) remember(key core.KeyDigest, client string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current == nil || len(n.current) >= namesPerGeneration {
		n.current, n.older = map[core.KeyDigest]string{}, n.current
	}
	n.current[key] = client
}

// find returns the name of key's client, or "".
func (n *names) find(key core.KeyDigest) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return cmp.Or(n.current[key], n.older[key])
}

// of returns the name of key's client, and remembers it afresh. That is the
// description given, unless it only repeats the digest and a name is known.
func (n *names) of(key core.KeyDigest, described string) string {
	client := described
	if strings.HasPrefix(described, "#") {
		client = n.find(key)
	}
	if client == "" {
		return described
	}
	n.remember(key, client)
	return client
}
