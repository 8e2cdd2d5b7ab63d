package storetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/remote"
	"github.com/sluice/sluice/core/store/driver"
)

// fleet returns the replica's fleet, or skips the test if its driver keeps no summaries.
func (r *replica) fleet() *remote.Fleet {
	f := remote.Of(r.store).Fleet()
	if f == nil {
		r.t.Skip("the driver is not a driver.Fleet")
	}
	return f
}

// publish has the replica publish text once, and then fall idle.
func (r *replica) publish(id, text string) *remote.Publisher {
	p := r.fleet().Publish(id, func(quiet bool) ([]byte, bool) { return []byte(text), quiet })
	p.Wake()
	return p
}

// summaries returns what the replica reads after the given time, by ID.
func (r *replica) summaries(after time.Duration) map[string]string {
	time.Sleep(after)
	all, err := r.fleet().Read(r.t.Context())
	must(r.t, err)
	texts := map[string]string{}
	for _, s := range all {
		texts[s.Replica] = string(s.Data)
	}
	return texts
}

func testSummaries(t *testing.T, start func(...core.Rule) *replica) {
	a, b := start(perUser), start(perUser)
	expect(t, "summaries at first", len(b.summaries(0)), 0)
	const binary = "\x00 any bytes \xff\n"
	a.publish("A", binary)
	expect(t, "the first summary", b.summaries(5 * time.Second)["A"], binary)
	a.publish("A", "later")
	b.publish("B", "own")
	expect(t, "the next", fmt.Sprint(b.summaries(5*time.Second)), "map[A:later B:own]")

	// A summary that expires sooner must not take the others along.
	must(t, a.Driver.(driver.Fleet).PutSummary(withDeadline(t), "C", []byte("brief"), 30*time.Second))
	expect(t, "summaries before that one expires", len(b.summaries(29*time.Second)), 3)
	expect(t, "summaries after it has", len(b.summaries(2*time.Second)), 2)
	expect(t, "summaries for a replica that starts later", len(start(perUser).summaries(4*time.Minute)), 2)
	expect(t, "summaries in the end", len(b.summaries(time.Minute)), 0)
	listed, _, err := a.Driver.(driver.Fleet).ListSummaries(withDeadline(t), remote.MaxReplicas)
	must(t, err)
	expect(t, "summaries that the driver lists", len(listed), 0)
}

func testWithdrawal(t *testing.T, start func(...core.Rule) *replica) {
	a, b, c := start(perUser), start(perUser), start(perUser)
	a.publish("A", "a")
	p := b.publish("B", "b")
	expect(t, "summaries", len(c.summaries(5*time.Second)), 2)
	must(t, a.store.Close())
	expect(t, "after a store has closed", fmt.Sprint(c.summaries(time.Second)), "map[B:b]")
	p.Close()
	p.Wake()
	expect(t, "after a publisher has closed", len(c.summaries(10*time.Second)), 0)
}

func testManySummaries(t *testing.T, start func(...core.Rule) *replica) {
	const replicas = 200
	a, b := start(perUser), start(perUser)
	text := func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), 1000) }
	for i := range replicas {
		a.publish(fmt.Sprint("R", i), text(i))
		time.Sleep(time.Millisecond)
	}
	got := b.summaries(5 * time.Second)
	expect(t, "summaries", len(got), replicas)
	for i := range replicas {
		expect(t, fmt.Sprint("summary ", i, " is intact"), got[fmt.Sprint("R", i)] == text(i), true)
	}
	listed, _, err := a.Driver.(driver.Fleet).ListSummaries(withDeadline(t), 7)
	must(t, err)
	expect(t, "summaries that are listed under a limit", len(listed), 7)
}

func testSealedNames(t *testing.T, start func(...core.Rule) *replica) {
	a, b := startWithLog(t, start)
	if sealer, ok := a.Driver.(driver.Sealer); !ok || sealer.Secret().IsZero() {
		t.Skip("the driver has no secret")
	}
	ctx := core.WithOperator(t.Context(), "kim", "a")
	must(t, a.SetLimit(ctx, perUser.Name, user("raised"), raised, 0))
	time.Sleep(time.Second)
	must(t, a.Ban(ctx, perUser.Name, user("banned"), time.Hour))
	for _, r := range []*replica{b, start(perUser)} {
		all, err := r.Overrides(ctx)
		must(t, err)
		var clients []string
		for _, o := range all {
			clients = append(clients, o.Client)
		}
		expect(t, "clients", fmt.Sprint(clients), "[user=banned user=raised]")
	}
	stored, err := a.Driver.(driver.Log).ReadLast(withDeadline(t), 2)
	must(t, err)
	for _, r := range stored.Records {
		expect(t, "a name in "+r.Text, strings.Contains(r.Topic+r.Text, "user="), false)
	}
}

// withDeadline returns a context for a call to a driver, as each has a deadline.
func withDeadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}
