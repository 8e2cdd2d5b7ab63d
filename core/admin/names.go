package admin

import (
	"cmp"
	"strings"
	"sync"

	"github.com/sluice/sluice/core"
)

const namesPerGeneration = 2048

// names maps the digests that operators have lately been shown to their clients, so that a client is
// still named after it has left the list that showed it.
type names struct {
	mu             sync.Mutex
	current, older map[core.KeyDigest]string
}

// remember keeps a client's name until namesPerGeneration other names have been added.
func (n *names) remember(key core.KeyDigest, client string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.current == nil || len(n.current) >= namesPerGeneration {
		n.older = n.current
		n.current = map[core.KeyDigest]string{}
	}
	n.current[key] = client
}

// find returns the name of key's client, or "".
func (n *names) find(key core.KeyDigest) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return cmp.Or(n.current[key], n.older[key])
}

// of returns the name of key's client, and remembers the name afresh. The name is described, unless
// described only repeats the digest and a better name is known.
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

// ofClient returns the best name of a listed client, which a replica may have shared as a digest.
func (n *names) ofClient(c *client) string {
	digest, _ := parseDigest(c.Digest) // A damaged digest names nobody.
	name := cmp.Or(c.Name, describe(&core.Request{Digest: digest}))
	if c.NoKey {
		return name
	}
	return n.of(digest, name)
}
