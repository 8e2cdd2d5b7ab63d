package overload

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// clockSkew bounds the difference between the replicas' clocks.
const clockSkew = 200 * time.Millisecond

// runBehind runs every phase behind a real limiter, in a bubble of virtual time.
func (t *traffic) runBehind(test *testing.T, who contestant) (requests []*request) {
	synctest.Test(test, func(test *testing.T) {
		// Start somewhere in the first hour, so that no phase starts at a round time.
		time.Sleep(time.Duration(t.seed*7919%3_600_000) * time.Millisecond)
		ctx, stop := context.WithCancel(context.Background())
		b := &bridge{ctx: ctx, inbox: make(chan func(), 1<<16), start: time.Now(), calls: map[*request]*call{}}
		requests = t.run(0, len(t.phases)-1, func(w *world, i int) limiter {
			b.world = w
			w.wait = b.wait
			skew := clockSkew * time.Duration(i) / time.Duration(max(t.replicas, 1))
			return newReplica(b, who.make(test, t.service, skew))
		})
		stop()
		b.goroutines.Wait()
	})
	return requests
}

// A bridge joins the world to the requests' goroutines, which change it only through the inbox.
type bridge struct {
	world      *world
	ctx        context.Context // It ends with the run.
	inbox      chan func()
	start      time.Time
	calls      map[*request]*call // It holds the requests that are waiting or running.
	goroutines sync.WaitGroup
}

// post has the world call f.
func (b *bridge) post(f func()) {
	select {
	case b.inbox <- f:
	case <-b.ctx.Done():
	}
}

// wait lets virtual time pass until the given time, or until something is posted.
func (b *bridge) wait(until float64) (now float64, do func()) {
	timer := time.NewTimer(time.Until(b.start.Add(time.Duration(math.Ceil(until * 1e9)))))
	defer timer.Stop()
	select {
	case do := <-b.inbox:
		return min(max(time.Since(b.start).Seconds(), b.world.now), until), do
	case <-timer.C:
		return until, nil
	}
}

// A call is a request as net/http sees it. It is also the request's ResponseWriter.
type call struct {
	request  *request
	cancel   context.CancelFunc
	finished chan struct{}
	header   http.Header
	handled  bool
}

func (c *call) Header() http.Header         { return c.header }
func (c *call) Write(p []byte) (int, error) { return len(p), nil }
func (c *call) WriteHeader(int)             {}

type callKey struct{}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

// A replica is a ServeMux with one middleware before every route.
type replica struct {
	*bridge
	mux    *http.ServeMux
	routes [routeCount]*http.Request
}

func newReplica(b *bridge, limit middleware) *replica {
	p := &replica{bridge: b, mux: http.NewServeMux()}
	handler := limit(http.HandlerFunc(p.handle))
	for i := range p.routes {
		p.routes[i] = httptest.NewRequest(http.MethodGet, fmt.Sprint("/r", i), nil)
		p.mux.Handle(p.routes[i].URL.Path, handler)
	}
	return p
}

func (p *replica) enter(r *request) {
	c := &call{request: r, finished: make(chan struct{}), header: http.Header{}}
	ctx, cancel := context.WithCancel(context.WithValue(p.ctx, callKey{}, c))
	c.cancel = cancel
	p.calls[r] = c
	httpRequest := p.routes[r.route].WithContext(ctx)
	if p.world.tenants {
		httpRequest.Header = http.Header{tenantHeader: {fmt.Sprint(r.tenant)}}
	}
	p.goroutines.Go(func() {
		defer cancel()
		p.mux.ServeHTTP(c, httpRequest)
		if !c.handled {
			p.post(func() {
				delete(p.calls, r)
				p.world.refuse(r)
			})
		}
	})
}

// handle blocks for as long as the world takes over the request.
func (p *replica) handle(w http.ResponseWriter, r *http.Request) {
	c := callOf(r)
	c.handled = true
	p.post(func() { p.world.admit(c.request) })
	select {
	case <-c.finished:
	case <-p.ctx.Done():
	}
	if p.world.follows && r.Context().Err() != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (p *replica) leave(r *request) { p.calls[r].cancel() }

func (p *replica) done(r *request) {
	close(p.calls[r].finished)
	delete(p.calls, r)
}
