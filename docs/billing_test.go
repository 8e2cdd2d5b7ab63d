package docs

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/core/store/memstore"
	"github.com/sluice/sluice/internal/stores"
)

// These are the recipes of billing.md, and their tests.

func orgRequest(org string) *core.Request {
	return &core.Request{Parts: map[string]string{"org": org}}
}

func restore(ctx context.Context, limiter *core.Limiter, org string, billed int64) error {
	usage, err := limiter.Peek(ctx, "monthly", orgRequest(org))
	if err != nil || usage.Used >= billed {
		return err // A store that has kept its data is ahead of the ledger.
	}
	return limiter.SetUsed(ctx, "monthly", orgRequest(org), billed)
}

func move(ctx context.Context, from, to *core.Limiter, org string) error {
	usage, err := from.Peek(ctx, "monthly", orgRequest(org))
	if err != nil {
		return err
	}
	if left := time.Until(usage.BannedUntil); left > 0 {
		if err := to.Ban(ctx, "monthly", orgRequest(org), max(left, time.Second)); err != nil {
			return err
		}
	}
	return restore(ctx, to, org, usage.Used)
}

func topUpRule(db *database) core.Rule {
	return core.Rule{
		Name:  "monthly",
		Key:   orgKey,
		Limit: core.Calendar(0, core.Month, time.UTC),
		LimitFor: func(r *core.Request) core.Limit {
			org := orgOf(r)
			units := db.planUnits(org) + db.boughtIn(org, monthOf(time.Now()))
			return core.Calendar(units, core.Month, time.UTC)
		},
	}
}

func overageHook(db *database) func(context.Context, core.Charge) {
	return func(_ context.Context, c core.Charge) {
		if c.Rule != "monthly" {
			return
		}
		org := c.Parts["org"]
		over := min(c.Cost, max(c.Used-db.planUnits(org), 0))
		db.record(org, monthOf(c.Time), c.Cost, over)
	}
}

func creditsRule(db *database) core.Rule {
	const tenYears = 3650 * 24 * time.Hour
	return core.Rule{
		Name:  "credits",
		Key:   orgKey,
		Limit: core.FixedWindow(0, tenYears),
		LimitFor: func(r *core.Request) core.Limit {
			return core.FixedWindow(db.boughtEver(orgOf(r)), tenYears)
		},
		Refund:       func(status int) bool { return status >= 500 },
		OnStoreError: core.FailClosed,
		OnRefuse: func(w http.ResponseWriter, _ *http.Request, pass core.Pass) {
			status := pass.Status
			if pass.Reason == core.ReasonLimit || pass.Reason == core.ReasonNeverFits {
				status = http.StatusPaymentRequired
				w.Header().Del("Retry-After") // Waiting does not help.
			}
			http.Error(w, http.StatusText(status), status)
		},
	}
}

var orgKey = core.ShownAs("org", core.ByHeader("X-Org"))

func orgOf(r *core.Request) string {
	if org := r.Parts["org"]; org != "" || r.HTTP == nil {
		return org
	}
	return r.HTTP.Header.Get("X-Org")
}

func monthOf(t time.Time) string { return t.UTC().Format("2006-01") }

// A database has the tables that a service's replicas share.
type database struct {
	mu        sync.Mutex
	plans     map[string]int64
	purchases map[string]purchase // The key is the payment's ID.
	billed    map[orgMonth]int64
	overage   map[orgMonth]int64
}

type (
	orgMonth struct{ org, month string }
	purchase struct {
		orgMonth
		units int64
	}
)

func newDatabase() *database {
	return &database{plans: map[string]int64{"acme": 100}, purchases: map[string]purchase{}, billed: map[orgMonth]int64{}, overage: map[orgMonth]int64{}}
}

func thisMonth(org string) orgMonth { return orgMonth{org, monthOf(time.Now())} }

func (db *database) planUnits(org string) int64 {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.plans[org]
}

func (db *database) buy(payment, org string, units int64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.purchases[payment] = purchase{thisMonth(org), units}
}

func (db *database) bought(such func(orgMonth) bool) (units int64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, p := range db.purchases {
		if such(p.orgMonth) {
			units += p.units
		}
	}
	return units
}

func (db *database) boughtIn(org, month string) int64 {
	return db.bought(func(at orgMonth) bool { return at == orgMonth{org, month} })
}

func (db *database) boughtEver(org string) int64 {
	return db.bought(func(at orgMonth) bool { return at.org == org })
}

func (db *database) record(org, month string, units, over int64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.billed[orgMonth{org, month}] += units
	db.overage[orgMonth{org, month}] += over
}

// A replica is one process of a service, which bills to the database.
type replica struct {
	*core.Limiter
	http.Handler
}

type fleet []replica

func newFleet(t *testing.T, open stores.Opener, db *database, rule core.Rule) (f fleet) {
	for range 2 {
		limiter, err := core.New(core.Config{Store: open(), OnCharge: overageHook(db)})
		must(t, err)
		f = append(f, replica{limiter, chilimit.New(limiter, rule)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/fails" {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))})
	}
	return f
}

func (r replica) get(path string) *httptest.ResponseRecorder {
	w, req := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	req.Header.Set("X-Org", "acme")
	r.ServeHTTP(w, req)
	return w
}

// race runs do n times at once, on each replica in turn.
func (f fleet) race(n int, do func(i int, r replica)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i, f[i%len(f)]) })
	}
	all.Wait()
}

// served returns how many of n requests at once are served.
func (f fleet) served(n int) int64 {
	var served atomic.Int64
	f.race(n, func(_ int, r replica) {
		if r.get("/").Code == http.StatusOK {
			served.Add(1)
		}
	})
	return served.Load()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

const month = 31 * 24 * time.Hour

func inMemory() stores.Opener {
	s := memstore.New(memstore.Config{})
	return func() store.Store { return s }
}

func TestRestoreFromTheLedger(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		db := newDatabase()
		equal(t, "served before the loss", newFleet(t, inMemory(), db, topUpRule(db)).served(70), 70)
		billed := db.billed[thisMonth("acme")]

		f := newFleet(t, open, db, topUpRule(db))
		f.race(8, func(_ int, r replica) { must(t, restore(t.Context(), r.Limiter, "acme", billed)) })
		equal(t, "served", f.served(10), 10)
		must(t, restore(t.Context(), f[0].Limiter, "acme", billed)) // A late replica finds the ledger behind.
		equal(t, "served after a late restore", f.served(40), 20)
		equal(t, "billed", db.billed[thisMonth("acme")], 100)
	})
}

func TestMoveToAnotherStore(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		for _, direction := range [][2]stores.Opener{{inMemory(), open}, {open, inMemory()}} {
			db := newDatabase()
			old, next := newFleet(t, direction[0], db, topUpRule(db)), newFleet(t, direction[1], db, topUpRule(db))
			old.served(40)
			must(t, old[0].Ban(t.Context(), "monthly", orgRequest("globex"), time.Hour))
			next.race(4, func(i int, r replica) {
				for _, org := range []string{"acme", "globex"} {
					must(t, move(t.Context(), old[i%2].Limiter, r.Limiter, org))
				}
			})
			usage, err := next[0].Peek(t.Context(), "monthly", orgRequest("acme"))
			must(t, err)
			equal(t, "used after the move", usage.Used, 40)
			usage, err = next[0].Peek(t.Context(), "monthly", orgRequest("globex"))
			must(t, err)
			equal(t, "ban after the move", time.Until(usage.BannedUntil), time.Hour)

			equal(t, "served during the deploy", fleet{old[0], next[0]}.served(20), 20)
			must(t, restore(t.Context(), next[1].Limiter, "acme", db.billed[thisMonth("acme")]))
			equal(t, "served after the deploy", next.served(50), 40)
			equal(t, "billed", db.billed[thisMonth("acme")], 100)
			time.Sleep(2 * month)
		}
	})
}

func TestSellATopUp(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		db := newDatabase()
		f := newFleet(t, open, db, topUpRule(db))
		equal(t, "served on the plan", f.served(110), 100)
		f.race(4, func(i int, _ replica) { db.buy(fmt.Sprint("payment", i%2), "acme", 20) }) // Each is delivered twice.
		equal(t, "served on two top-ups", f.served(50), 40)
		db.plans["acme"] = 130
		equal(t, "served after an upgrade", f.served(50), 30)
		time.Sleep(month)
		equal(t, "served in the next month", f.served(180), 130)
	})
}

func TestBillOverage(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		db := newDatabase()
		f := newFleet(t, open, db, core.Rule{
			Name: "monthly", Key: orgKey, Limit: core.Calendar(300, core.Month, time.UTC), Cost: func(*core.Request) int64 { return 7 },
		})
		equal(t, "served up to the cap", f.served(60), 42)
		equal(t, "billed", db.billed[thisMonth("acme")], 294)
		equal(t, "overage", db.overage[thisMonth("acme")], 194)
		time.Sleep(month)
		f.served(15)
		equal(t, "overage in the next month", db.overage[thisMonth("acme")], 5)
	})
}

func TestKeepPrepaidCredits(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		db := newDatabase()
		f := newFleet(t, open, db, creditsRule(db))
		equal(t, "status with no credits", f[0].get("/").Code, http.StatusPaymentRequired)
		f.race(2, func(i int, _ replica) { db.buy(fmt.Sprint("payment", i), "acme", 25) })
		f.race(10, func(_ int, r replica) { r.get("/fails") })
		equal(t, "served", f.served(30), 30)

		time.Sleep(13 * month)
		usage, err := f[1].Peek(t.Context(), "credits", orgRequest("acme"))
		must(t, err)
		equal(t, "balance a year later", usage.Remaining, 20)
		equal(t, "served of the balance", f.served(30), 20)
		refusal := f[1].get("/")
		equal(t, "status", refusal.Code, http.StatusPaymentRequired)
		equal(t, "Retry-After", refusal.Header().Get("Retry-After"), "")

		db.buy("payment2", "acme", 5)
		must(t, f[0].SetUsed(t.Context(), "credits", orgRequest("acme"), 50))
		usage, err = f[1].Peek(t.Context(), "credits", orgRequest("acme"))
		must(t, err)
		equal(t, "window left after SetUsed", time.Until(usage.Reset), usage.Limit.Window())
		equal(t, "served of a new purchase", f.served(10), 5)
	})
}
