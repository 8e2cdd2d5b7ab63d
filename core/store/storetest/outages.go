package storetest

import (
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/driver"
)

// recovery is long enough for a store to find its server again and write back.
const recovery = 2 * time.Second

func testOutage(t *testing.T, start func(...core.Rule) *replica) {
	a, b := start(perUser), start(perUser)
	expect(t, "admitted by the other replica", b.admitted("u", 2), 2)
	expect(t, "admitted before", a.admitted("u", 2), 2)
	for range 2 {
		a.cut.Store(true)
		expect(t, "admitted in an outage", a.admitted("u", 2), 2)
		time.Sleep(time.Second)
		expect(t, "degraded", a.Stats().Shared.Degraded, true)
		a.cut.Store(false)
		time.Sleep(recovery)
	}
	expect(t, "degraded afterwards", a.Stats().Shared.Degraded, false)
	expect(t, "used", b.usage("u").Used, 8)
	a.cut.Store(true)
	expect(t, "admitted of the rest", a.admitted("u", quota), 2)
	a.cut.Store(false)
}

func testFrozen(t *testing.T, start func(...core.Rule) *replica) {
	a, b := start(perUser), start(perUser)
	expect(t, "admitted before", a.admitted("u", 1), 1)
	a.delay.Store(int64(time.Second))
	began := time.Now()
	expect(t, "admitted meanwhile", a.admitted("u", 4), 4)
	expect(t, "the wait of four requests", time.Since(began), timeout)
	a.delay.Store(0)
	time.Sleep(recovery)
	expect(t, "used", b.usage("u").Used, 5)
}

func testLostAnswer(t *testing.T, start func(...core.Rule) *replica) {
	a, b := start(perUser), start(perUser)
	expect(t, "admitted before", a.admitted("u", 1), 1)
	a.loseAnswer.Store(true)
	expect(t, "admitted", a.admitted("u", 1), 1)
	time.Sleep(recovery)
	expect(t, "in doubt", a.Stats().Shared.InDoubt, 1)
	expect(t, "used", b.usage("u").Used, 2)
}

func testLostWriteBack(t *testing.T, start func(...core.Rule) *replica) {
	a, b := start(perUser), start(perUser)
	expect(t, "admitted before", a.admitted("u", 1), 1)
	a.cut.Store(true)
	expect(t, "admitted in an outage", a.admitted("u", 5), 5)
	a.loseAnswer.Store(true)
	a.cut.Store(false)
	time.Sleep(recovery)
	expect(t, "the answer is still to be lost", a.loseAnswer.Load(), false)
	expect(t, "used", b.usage("u").Used, 6)
	if _, ok := a.Driver.(driver.Inquirer); ok {
		expect(t, "in doubt", a.Stats().Shared.InDoubt, 0)
	}
}

func testLease(t *testing.T, start func(...core.Rule) *replica) {
	slots := core.Rule{Name: "slots", Limit: core.Concurrency(1), Key: core.ByUser()}
	a, b := start(slots), start(slots)
	held := a.enter("u")
	expect(t, "the first request is allowed", held.Allowed, true)
	time.Sleep(3 * lease)
	expect(t, "admitted while its holder lives", b.admitted("u", 1), 0)
	a.cut.Store(true)
	time.Sleep(lease + time.Second)
	taken := b.enter("u")
	expect(t, "allowed a lease after its holder was cut off", taken.Allowed, true)
	taken.Done(200)
	held.Done(200)
	a.cut.Store(false)
	time.Sleep(recovery)
	last := b.enter("u")
	expect(t, "allowed once both have ended", last.Allowed, true)
	last.Done(200)
}
