package redisstore_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// serveInOutage cuts the wire, and admits three requests for each of n users.
func (r *replica) serveInOutage(w *wire, n int) {
	w.cut.Store(true)
	for i := range n {
		r.admitted(fmt.Sprint(i), 3)
	}
}

func TestCloseKeepsWritingBack(t *testing.T) {
	for name, comeBack := range map[string]func(w *wire){
		"slower than the timeout": func(w *wire) {
			w.slow(timeout * 5 / 4)
			w.cut.Store(false)
		},
		"back during Close": func(w *wire) { time.AfterFunc(8*time.Second, func() { w.cut.Store(false) }) },
	} {
		t.Run(name, func(t *testing.T) {
			onWire(t, func(t *testing.T, w *wire) {
				const users = 2000
				r, other := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal)), newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
				r.serveInOutage(w, users)
				comeBack(w)
				want(t, "Close", r.store.Close(), nil)
				w.slow(0)
				for i := range users {
					want(t, "used", other.used("api", fmt.Sprint(i)), 3)
				}
			})
		})
	}
}

func TestCloseSaysWhatIsLost(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		rule := tenAnHour(core.FailLocal)
		rule.Ban = time.Hour
		r := newReplica(t, w.Client, impatient, rule)
		r.serveInOutage(w, 20)
		r.admitted("0", 8)
		var err error
		want(t, "Close's time", timed(func() { err = r.store.Close() }), 10*time.Second)
		want(t, "Close", fmt.Sprint(err), "redisstore: Redis did not confirm the write-back within 10s, so this is lost: "+
			"keys: 20, cost charged: 67, bans: 1, refunds, resets and slots: 0")
	})
}

func TestCloseSaysWhatIsInDoubt(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire) {
		r := newReplica(t, w.Client, impatient, tenAnHour(core.FailLocal))
		w.cut.Store(true)
		r.admitted("u", 1)
		time.Sleep(time.Millisecond)
		w.swallow.Store(true)
		w.cut.Store(false)
		want(t, "Close", fmt.Sprint(r.store.Close()), "redisstore: calls got no answer during Close, so Redis may lack their charges, refunds or resets: 1")
	})
}
