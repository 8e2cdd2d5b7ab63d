package routers

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/internal/bulk"
)

// allocated returns the bytes that f allocates.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// stall starts an upload to a real server and never ends it. It returns the answer's status.
func stall(t *testing.T, s site, framing string) int {
	listener, server := pipeListener{conns: make(chan net.Conn, 1)}, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RemoteAddr = "192.0.2.1:1"
		s.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	client, conn := net.Pipe()
	listener.conns <- conn
	t.Cleanup(func() {
		client.Close()
		server.Close()
		time.Sleep(time.Second) // net/http lingers
	})
	fmt.Fprint(client, "POST / HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"+framing)
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

var framings = []string{"Content-Length: 100\r\n\r\n{", "Content-Length: 100000\r\n\r\n{", "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"}

func TestStalledUploadEndsAtTheTimeout(t *testing.T) {
	const timeout = 100 * time.Millisecond
	for name, c := range map[string]struct {
		key      core.Key
		handlers int32
	}{"in the handler": {core.ByIP(), 3}, "under a key": {core.ByJSON("email"), 0}} {
		t.Run(name, func(t *testing.T) {
			var failedReads atomic.Int32
			a := everywhere(core.Rule{Name: "r", Limit: core.Concurrency(2), Key: c.key, Timeout: timeout}).on("POST /")
			a.serving(func(_ http.ResponseWriter, r *http.Request) {
				if _, err := io.ReadAll(r.Body); err != nil {
					failedReads.Add(1)
				}
			}).run(t, func(t *testing.T, s site) {
				failedReads.Store(0)
				for _, framing := range framings {
					start := time.Now()
					equal(t, "status", stall(t, s, framing), http.StatusServiceUnavailable)
					equal(t, "answered after", time.Since(start), timeout)
					time.Sleep(time.Millisecond)
					equal(t, "slots", s.limiter.Stats().Rules[0].Slots, 0)
				}
				equal(t, "handlers that ran", failedReads.Load(), c.handlers)
			})
		})
	}
}

func TestStalledUploadOnHTTP2(t *testing.T) {
	for _, key := range []core.Key{core.ByIP(), core.ByJSON("email")} {
		a := everywhere(core.Rule{Name: "r", Limit: core.Concurrency(2), Key: key, Timeout: 20 * time.Millisecond}).on("POST /")
		a.listen(t, startHTTP2, func(t *testing.T, _ site, server *httptest.Server) {
			upload, w := io.Pipe()
			defer w.Close()
			response, err := server.Client().Post(server.URL, "application/json", upload)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			_, err = io.ReadAll(response.Body) // it ends when the handler does
			equal(t, "answer", fmt.Sprint(response.Proto, " ", response.StatusCode, " ", err), "HTTP/2.0 503 <nil>")
		})
	}
}

func startHTTP2(server *httptest.Server) {
	server.EnableHTTP2 = true
	server.StartTLS()
}

type failingHijacker struct{ http.ResponseWriter }

func (failingHijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return nil, nil, http.ErrNotSupported
}

func TestAnswerAfterAFailedHijack(t *testing.T) {
	a := everywhere(core.Rule{Name: "r", Limit: core.Concurrency(1), Timeout: time.Minute}).serving(func(w http.ResponseWriter, _ *http.Request) {
		_, _, err := http.NewResponseController(w).Hijack()
		w.Header().Set("X-Hijacked", fmt.Sprint(err == nil))
		fmt.Fprint(w, "plain")
	})
	start := func(server *httptest.Server) {
		router := server.Config.Handler
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { router.ServeHTTP(failingHijacker{w}, r) })
		server.Start()
	}
	a.listen(t, start, func(t *testing.T, _ site, server *httptest.Server) {
		response, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		equal(t, "answer", response.Header.Get("X-Hijacked")+" "+string(text), "false plain")
	})
}

// upload returns a request with a body of 4 MiB, and what counts the bytes read of it.
func upload(peer string, rest io.Reader) (*http.Request, *endless) {
	r, sent := newRequest("POST /\nPeer: "+peer+asJSON), new(endless)
	r.ContentLength, r.Body = 4<<20, io.NopCloser(io.MultiReader(io.LimitReader(sent, 4<<20-1), rest))
	return r, sent
}

func TestRefusalComesBeforeTheBody(t *testing.T) {
	size := func(r *core.Request) int64 {
		data, _ := r.Body()
		return min(int64(len(data)), 1)
	}
	byIP := core.Rule{Name: "ip", Limit: core.SlidingWindow(1, time.Minute), Ban: time.Hour}
	planned, byKey := byIP, byIP
	planned.LimitFor, byKey.Key = func(*core.Request) core.Limit { return byIP.Limit }, core.ByQuery("key")
	email := perMinute(9, core.ByJSON("email"))
	for name, rules := range map[string][]core.Rule{
		"a key":          {email, byIP},
		"beside a func":  {email, planned},
		"beside a query": {email, byKey},
		"a key func":     {perMinute(9, core.KeyFunc(func(r *core.Request) string { return fmt.Sprint(size(r)) })), byIP},
		"When":           {{Name: "r", Limit: email.Limit, When: func(r *core.Request) bool { return size(r) > 0 }}, byIP},
		"Cost":           {{Name: "r", Limit: email.Limit, Cost: size}, byIP},
		"LimitFor":       {{Name: "r", Limit: email.Limit, LimitFor: func(r *core.Request) core.Limit { return core.FixedWindow(9+size(r), time.Hour) }}, byIP},
	} {
		t.Run(name, func(t *testing.T) {
			// Mounted twice, the inner gate must not hold the outer one's charge against the request.
			app{global: [][]core.Rule{rules[1:], rules}}.on("POST /").run(t, func(_ *testing.T, s site) {
				s.expect("200", "POST /"+asJSON+`{"email":"a"}`+strings.Repeat(" ", 9000))
			})
		})
		t.Run(name, func(t *testing.T) {
			everywhere(rules...).on("POST /").run(t, func(t *testing.T, s site) {
				s.expect("200", "POST /"+asJSON+`{"email":"a"}`+strings.Repeat(" ", 9000))
				for range 20 { // the first starts the ban
					r, sent := upload("192.0.2.1:1", strings.NewReader(" "))
					w := httptest.NewRecorder()
					s.ServeHTTP(w, r)
					equal(t, "answer, and bytes read", fmt.Sprint(w.Code, " ", headers(w.Header(), quota[1], "Retry-After"), " ", sent.read), "429 0|3600 0")
				}
				equal(t, "a stalled one", stall(t, s, framings[2]), http.StatusTooManyRequests)
			})
		})
	}
}

func TestBanComesBeforeItsOwnRulesCost(t *testing.T) {
	rule := perMinute(9, core.ByIP())
	rule.Cost = func(r *core.Request) int64 {
		data, _ := r.Body()
		return int64(len(data))
	}
	everywhere(rule).on("POST /").run(t, func(t *testing.T, s site) {
		if err := s.limiter.Ban(t.Context(), "r", &core.Request{IP: netip.MustParseAddr("192.0.2.1")}, time.Hour); err != nil {
			t.Fatal(err)
		}
		r, sent := upload("192.0.2.1:1", strings.NewReader(" "))
		w := httptest.NewRecorder()
		s.ServeHTTP(w, r)
		equal(t, "status, and bytes read", fmt.Sprint(w.Code, sent.read), "429 0")
	})
}

func TestHeldBodiesHaveACap(t *testing.T) {
	const limit = 128 << 20
	for framework, c := range map[string]struct{ uploads, clients, most int }{
		"gin": {40, 40, limit}, "echo": {400, 400, limit}, "chi": {200, 1, limit / 2},
	} {
		if !slices.Contains(bulk.Size([]string{"gin", "echo", "chi"}, []string{"chi"}), framework) {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			s := everywhere(perMinute(9, core.ByJSON("email"))).on("POST /").build(t, framework, nil)
			stalled, client := io.Pipe()
			var wg sync.WaitGroup
			var held, busy atomic.Int64
			for i := range c.uploads {
				r, sent := upload(fmt.Sprintf("10.0.%d.%d:1", i%c.clients/256, i%c.clients%256), stalled)
				var answered atomic.Bool
				wg.Go(func() {
					w := httptest.NewRecorder()
					s.ServeHTTP(w, r)
					answered.Store(true)
					if w.Code == http.StatusServiceUnavailable && w.Header().Get("Retry-After") == "1" {
						busy.Add(1)
					}
				})
				if synctest.Wait(); !answered.Load() {
					held.Add(sent.read)
				}
			}
			if n := held.Load(); n > int64(c.most) || n < int64(c.most)*3/4 || busy.Load() != int64(c.uploads)-n/(4<<20-1) {
				t.Errorf("%+v: %d bytes are held, and %d requests were told to retry", c, n, busy.Load())
			}
			s.expect("200", "POST /"+asJSON+`{"email":"a"}`)
			client.Close()
			wg.Wait()
			// Refused or not, read or not, a request gives its memory back.
			s.Handler = frameworks[framework](s.limiter, everywhere(named("body", perMinute(10, core.ByBody()))).on("POST /").serving(func(http.ResponseWriter, *http.Request) {}))
			for i := range 30 {
				r, _ := upload("10.0.0.0:1", strings.NewReader(" "))
				w := httptest.NewRecorder()
				s.ServeHTTP(w, r)
				equal(t, "allowed, and refused for its limit", [2]bool{w.Code == 200, w.Code == 429}, [2]bool{i < 10, i >= 10})
			}
		})
	}
}
