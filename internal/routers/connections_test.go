package routers

import (
	"cmp"
	"context"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
)

// These tests use real connections, because a recorder's client never leaves.

// hangLimit only ends a test that would otherwise hang.
const hangLimit = 30 * time.Second

// A link is a way from a client to a server, whose handler can be replaced.
type link struct {
	url     string
	client  *http.Client
	handler atomic.Pointer[http.Handler]
	served  chan struct{} // gets a value each time the handler has returned
}

func (l *link) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer func() { l.served <- struct{}{} }()
	(*l.handler.Load()).ServeHTTP(w, r)
}

func newLink(t *testing.T, kind string) *link {
	l := &link{served: make(chan struct{}, 1)}
	server := httptest.NewUnstartedServer(l)
	t.Cleanup(server.Close)
	if kind == "HTTP2" {
		startHTTP2(server)
	} else {
		server.Start()
	}
	l.url, l.client = server.URL, server.Client()
	l.client.Transport.(*http.Transport).DisableKeepAlives = kind == "no keep-alive"
	if kind == "nginx" {
		l.url = startNginx(t, server.URL)
	}
	return l
}

func serveMux(l *core.Limiter, a app) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", a.handler)
	return chilimit.New(l, a.global[0]...)(mux)
}

// A router builds an app that has one middleware.
type router func(*core.Limiter, app) http.Handler

// onEachLink runs test for each router over each kind of link.
func onEachLink(t *testing.T, test func(*testing.T, *link, router)) {
	routers := maps.Clone(frameworks)
	routers["mux"] = serveMux
	for _, kind := range []string{"keep-alive", "no keep-alive", "HTTP2", "nginx"} {
		t.Run(kind, func(t *testing.T) {
			l := newLink(t, kind)
			for name, build := range routers {
				t.Run(name, func(t *testing.T) { test(t, l, build) })
			}
		})
	}
}

// A visit is one request, whose client leaves once it has read a part of the answer.
type visit struct {
	contentType string
	// before runs while the client is there, and after runs once it has left. Either may be nil.
	before, after http.HandlerFunc
	// reads is how many bytes of the body the client waits for. If it is 0, the client
	// leaves as soon as before has returned.
	reads int
	stays bool // The client reads to the end, and the handler does not wait for it to leave.
}

// send serves the visit under the rules, and returns the status that the client has read, or 0.
func (l *link) send(t *testing.T, v visit, build router, limiter *core.Limiter, rules ...core.Rule) (status int) {
	t.Helper()
	ctx, leave := context.WithTimeout(t.Context(), hangLimit)
	defer leave()
	l.handler.Store(new(build(limiter, everywhere(rules...).on("POST /").serving(func(w http.ResponseWriter, r *http.Request) {
		if v.before != nil {
			v.before(w, r)
		}
		if v.stays {
			return
		}
		if v.reads == 0 {
			leave()
		}
		select {
		case <-r.Context().Done():
		case <-time.After(hangLimit):
			t.Error("the server has not seen the client leave")
		}
		if v.after != nil {
			v.after(w, r)
		}
	}))))

	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, l.url, nil)
	request.Header.Set("Content-Type", cmp.Or(v.contentType, "text/plain"))
	response, err := l.client.Do(request)
	if err == nil {
		status = response.StatusCode
		if status == http.StatusTooManyRequests || v.stays {
			_, err = io.Copy(io.Discard, response.Body)
		} else {
			_, err = io.CopyN(io.Discard, response.Body, int64(v.reads))
		}
		response.Body.Close()
	}
	if err != nil && (v.reads > 0 || v.stays) {
		t.Fatal(err)
	}
	if !v.stays {
		l.client.CloseIdleConnections()
	}
	select {
	case <-l.served:
	case <-time.After(hangLimit):
		t.Fatal("the handler has not returned")
	}
	return status
}

var page = strings.Repeat("x", 20_000)

func flush(w http.ResponseWriter, _ *http.Request) { _ = http.NewResponseController(w).Flush() }

// sendPage answers in full, with a length.
func sendPage(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		w.WriteHeader(status)
		sendText(page)(w, r)
	}
}

func sendText(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, text)
		flush(w, r)
	}
}

func setOutcome(status int) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) { core.Outcome(r.Context(), status) }
}

func inOrder(handlers ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, handler := range handlers {
			handler(w, r)
		}
	}
}

func TestLoginsOfAClientThatClosesAfterItsAnswer(t *testing.T) {
	login := core.Rule{Name: "login", Limit: core.SlidingWindow(5, 15*time.Minute), Refund: core.Succeeded, Ban: time.Hour}
	onEachLink(t, func(t *testing.T, l *link, build router) {
		limiter := newLimiter(t, core.Config{})
		try := func(status int) int {
			return l.send(t, visit{before: sendPage(status), reads: len(page)}, build, limiter, login)
		}
		for range 6 {
			equal(t, "a right password", try(200), 200)
		}
		for range 5 {
			equal(t, "a wrong password", try(401), 401)
		}
		equal(t, "after five failures", try(200), 429)
	})
}

func TestOutcomeOfAClientThatLeaves(t *testing.T) {
	upstream := httptest.NewServer(inOrder(sendText("start"), func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer upstream.Close()
	target, _ := url.Parse(upstream.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = upstream.Client().Transport, log.New(io.Discard, "", 0)

	copyPage := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, io.LimitReader(strings.NewReader(page), int64(len(page))))
		flush(w, r)
	}
	copyNothing := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, io.LimitReader(nil, 0)) }
	const (
		connect, web = "application/connect+json", "application/grpc-web"
		message      = "\x00\x00\x00\x00\x02{}"
		connectEnd   = "\x02\x00\x00\x00\x02{}"
		webEnd       = "\x80\x00\x00\x00\x10grpc-status: 7\r\n"
	)
	setTrailer := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(http.TrailerPrefix+"Grpc-Status", "14") }
	cases := map[string]struct {
		visit
		want int
	}{
		"stays":                        {visit{before: sendPage(200), stays: true}, 200},
		"stays for a failure":          {visit{before: sendPage(401), stays: true}, 401},
		"reads a success":              {visit{before: sendPage(201), reads: len(page)}, 201},
		"reads a failure":              {visit{before: sendPage(503), reads: len(page)}, 503},
		"reads a copied body":          {visit{before: copyPage, reads: len(page)}, 200},
		"reads the start of a stream":  {visit{before: sendText("start"), reads: 5, after: sendText("error")}, 200},
		"leaves a proxied stream":      {visit{before: proxy.ServeHTTP, reads: 5}, 200},
		"leaves before any status":     {visit{}, 0},
		"leaves after an empty copy":   {visit{before: copyNothing, after: sendPage(502)}, 0},
		"leaves before a success":      {visit{after: sendPage(200)}, 0},
		"causes a proxy's 502":         {visit{after: proxy.ServeHTTP}, 0},
		"an outcome before the page":   {visit{before: inOrder(setOutcome(401), sendPage(200)), reads: len(page)}, 401},
		"a success after the page":     {visit{before: sendPage(403), reads: len(page), after: setOutcome(200)}, 200},
		"an error after leaving":       {visit{before: sendText("start"), reads: 5, after: setOutcome(502)}, 0},
		"an outcome with no answer":    {visit{after: setOutcome(200)}, 0},
		"reads a Connect stream's end": {visit{contentType: connect, before: sendText(connectEnd), reads: len(connectEnd)}, 200},
		"reads a gRPC-Web call's end":  {visit{contentType: web, before: sendText(webEnd), reads: len(webEnd)}, 403},
		"leaves a Connect stream":      {visit{contentType: connect, before: sendText(message), reads: len(message), after: sendText(connectEnd)}, 0},
		"leaves a gRPC call":           {visit{contentType: "application/grpc", before: sendText(message), reads: len(message), after: setTrailer}, 0},
	}
	onEachLink(t, func(t *testing.T, l *link, build router) {
		for name, c := range cases {
			var refundGot, resetGot int
			var charged []int
			refund, reset := named("refund", perMinute(9, core.Global())), named("reset", perMinute(9, core.Global()))
			refund.Refund = func(status int) bool { refundGot = status; return true }
			reset.ResetOn = func(status int) bool { resetGot = status; return true }
			limiter := newLimiter(t, core.Config{OnCharge: func(_ context.Context, c core.Charge) { charged = append(charged, c.Status) }})
			l.send(t, c.visit, build, limiter, refund, reset)

			equal(t, name+": Refund's status", refundGot, c.want)
			equal(t, name+": ResetOn's status", resetGot, c.want)
			equal(t, name+": charges", len(charged), 2)
			for _, status := range charged {
				equal(t, name+": OnCharge's status", status, c.want)
			}
			for _, rule := range []string{"refund", "reset"} {
				usage, err := limiter.Peek(t.Context(), rule, nil)
				equal(t, name+": Peek's error", err, nil)
				equal(t, name+": the charge stays under "+rule, usage.Used == 1, c.want == 0)
			}
		}
	})
}
