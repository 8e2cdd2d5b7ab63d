package core

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/core/internal/clientip"
	"github.com/sluice/sluice/core/internal/wait"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
)

// A Limiter identifies clients and keeps their counts for any number of gates.
// A service usually has one. It is safe for concurrent use, starts no goroutine
// and has nothing to close.
type Limiter struct {
	config Config
	finder *clientip.Finder
	lists  lists
	log    logger

	// local has every count if shared is nil. Otherwise it has those of Local
	// rules, and the last that was seen of the others.
	local  *memstore.Store
	shared *sharedStore

	turns   wait.Turns
	queues  wait.Queues
	waiters atomic.Int64

	observers atomic.Pointer[[]*observer]

	mu      sync.Mutex // guards gates, ledgers, and changes to observers and to a gate's rules
	gates   []*Gate
	ledgers map[string]*ledger
}

// New returns a limiter, or an error that names each mistake in config.
func New(config Config) (*Limiter, error) {
	finder, err := clientip.New(config.TrustedProxies, config.ClientIPHeader)
	if err != nil {
		err = fmt.Errorf("sluice: Config.TrustedProxies: %w", err)
	}
	lists, listErr := newLists("sluice: Config.", config.Allow, config.Deny)
	if err := errors.Join(err, listErr, config.check()); err != nil {
		return nil, err
	}
	config.IPv6Prefix = cmp.Or(config.IPv6Prefix, defaultIPv6Prefix)
	config.MaxWaiters = cmp.Or(config.MaxWaiters, defaultMaxWaiters)
	config.MaxBody = min(config.MaxBody, maxCount)

	l := &Limiter{config: config, finder: finder, lists: lists, log: logger{to: config.Logger}}
	switch s := config.Store.(type) {
	case nil:
		l.local = memstore.New(memstore.Config{})
	case *memstore.Store:
		l.local = s
	default:
		l.local, l.shared = memstore.New(memstore.Config{}), &sharedStore{Store: s}
	}
	if config.Observe != nil {
		l.Observe(config.Observe)
	}
	return l, nil
}

// Logger returns [Config.Logger], or its default, for packages that build on a limiter.
func (l *Limiter) Logger() *slog.Logger { return l.log.out() }

// Identify returns r with IP, User and Plan filled in, as a gate would find them. It
// serves a caller that asks about one client many times, as for a socket's events.
func (l *Limiter) Identify(r Request) Request {
	l.identify(&r, true, true)
	return r
}

func (l *Limiter) identify(r *Request, user, plan bool) {
	r.maxBody = l.config.MaxBody
	if r.IP.IsValid() {
		r.IP = clientip.Canonical(r.IP)
	} else if r.HTTP != nil {
		r.IP = l.clientIP(r.HTTP)
	}
	if user && r.User == "" && l.config.User != nil {
		r.User = l.config.User(r)
	}
	if plan && r.Plan == "" && l.config.Plan != nil {
		r.Plan = l.config.Plan(r)
	}
}

func (l *Limiter) clientIP(r *http.Request) netip.Addr {
	if l.finder.TrustsNobody() && !l.log.seeksProxy() {
		return clientip.Parse(r.RemoteAddr)
	}
	ip, ignored := l.finder.Find(r)
	if ignored {
		l.log.untrustedPeer(l.finder.Header(), r.RemoteAddr)
	}
	return ip
}

// Stats is a limiter's state at one moment, in this process.
type Stats struct {
	// Memory describes the counters in this process. Beside a shared store, those
	// are the Local rules' and the copies that FailLocal goes on from.
	Memory store.Stats
	// Shared describes a store that is not in memory. It is nil if there is none.
	Shared *store.Stats
	// Rules has one entry for each name, in the order of mounting.
	Rules []RuleStats
}

// RuleStats is a rule in force, and its requests in this process.
type RuleStats struct {
	Rule    Rule
	Slots   int64 // held
	Waiting int64 // for quota or a slot
}

// Stats returns the limiter's state.
func (l *Limiter) Stats() Stats {
	stats := Stats{Memory: l.local.Stats()}
	if l.shared != nil {
		stats.Shared = new(l.shared.stats())
	}
	seen := map[*ledger]bool{}
	for r := range l.rules {
		if !seen[r.ledger] {
			seen[r.ledger] = true
			stats.Rules = append(stats.Rules, RuleStats{r.clone(), r.slots.Load(), r.waiting.Load()})
		}
	}
	return stats
}

// RuleNames yields the name of each rule in force when it is run, once for each
// gate that has it. Unlike [Limiter.Stats], it is cheap and does not visit the store.
func (l *Limiter) RuleNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		l.rules(func(r *rule, _ *ruleSet) bool { return yield(r.Name) })
	}
}

// rules yields the rules of every gate, each with the set that holds it.
func (l *Limiter) rules(yield func(*rule, *ruleSet) bool) {
	l.mu.Lock()
	gates := l.gates
	l.mu.Unlock()
	for _, g := range gates {
		set := g.set.Load()
		for _, r := range set.rules {
			if !yield(r, set) {
				return
			}
		}
	}
}
