package routers

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

func TestHangingUpOnAProxyKeepsTheCharge(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "answer")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer upstream.Close()
	target, _ := url.Parse(upstream.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = upstream.Client().Transport, log.New(io.Discard, "", 0)

	rule := perMinute(2, core.Global())
	rule.Refund = func(status int) bool { return status >= 500 }
	for _, start := range []func(*httptest.Server){(*httptest.Server).Start, startHTTP2} {
		everywhere(rule).serving(proxy.ServeHTTP).listen(t, start, func(t *testing.T, s site, server *httptest.Server) {
			response, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = io.ReadFull(response.Body, make([]byte, len("answer")))
			response.Body.Close()
			server.Close() // waits for the handler
			usage, _ := s.limiter.Peek(t.Context(), "r", nil)
			equal(t, "used", usage.Used, 1)
		})
	}
}

func TestStatusOfAnRPC(t *testing.T) {
	frame := func(flags byte, text string) string { return string([]byte{flags, 0, 0, 0, byte(len(text))}) + text }
	text := func(frame string) string { return base64.StdEncoding.EncodeToString([]byte(frame)) }
	gzipped := func(text string) string {
		var b strings.Builder
		w := gzip.NewWriter(&b)
		_, _ = io.WriteString(w, text)
		_ = w.Close()
		return b.String()
	}
	message := frame(0, "grpc-status: 0\r\n") // which is no trailer
	for name, c := range map[string]struct {
		kind, trailer, body string
		outcome, want       int
	}{
		"gRPC":             {"grpc+proto", "Trailer:Grpc-Status 0", message, 0, 200},
		"gRPC fails":       {"grpc", "Trailer:Grpc-Status 16", message, 0, 401},
		"declared":         {"grpc", "Grpc-Status 14", "", 0, 503},
		"no status":        {"grpc", "", message, 0, 0},
		"an outcome":       {"grpc", "", message, 204, 204},
		"gRPC-Web":         {"grpc-web", "", message + frame(0x80, "grpc-status:0\r\n"), 0, 200},
		"gRPC-Web fails":   {"grpc-web+proto", "", message + frame(0x80, "a: b\r\nGrpc-Status: 7\r\n"), 0, 403},
		"gRPC-Web is cut":  {"grpc-web", "", message, 0, 0},
		"as text":          {"grpc-web-text", "", text(frame(0, "ab")) + text(frame(0x80, "grpc-status: 16\r\n")), 0, 401},
		"gzipped":          {"grpc-web", "", frame(0x81, gzipped("grpc-status: 0\r\n")), 0, 200},
		"Connect, gzipped": {"connect+json", "", frame(3, gzipped(`{"error":{"code":"not_found"}}`)), 0, 404},
		"another coding":   {"connect+json", "", frame(3, "{}"), 0, 0},
		"a Connect stream": {"connect+json", "", message + frame(2, "{}"), 0, 200},
		"Connect fails":    {"connect+proto", "", frame(2, `{"error":{"code":"unauthenticated"}}`), 0, 401},
	} {
		t.Run(name, func(t *testing.T) {
			rule, got := perMinute(1, core.ByIP()), 0
			rule.Refund = func(status int) bool { got = status; return core.Succeeded(status) }
			everywhere(rule).on("POST /").serving(func(w http.ResponseWriter, r *http.Request) {
				for i := range len(c.body) {
					_, _ = io.WriteString(w, c.body[i:i+1])
				}
				if name, value, ok := strings.Cut(c.trailer, " "); ok {
					w.Header().Set(name, value)
				}
				core.Outcome(r.Context(), c.outcome)
			}).run(t, func(t *testing.T, s site) {
				got = 0
				equal(t, "body", s.do("POST /\nContent-Type: application/"+c.kind).Body.String(), c.body)
				equal(t, "status", got, c.want)
				equal(t, "refunded", s.do("POST /").Code == http.StatusOK, core.Succeeded(c.want))
			})
		})
	}
}

func TestBucketSaysWhenItHasMore(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.TokenBucket(3600, time.Hour), Cost: func(*core.Request) int64 { return 1800 }}
	everywhere(rule).with(core.Config{Headers: core.HeadersIETF}).run(t, func(t *testing.T, s site) {
		for _, want := range []string{`"r";r=1800;t=1;a=1800;w=1|`, `"r";r=0;t=1;a=0;w=1|`, `"r";r=0;t=1800;a=0;w=1800|1800`} {
			equal(t, "fields", headers(s.do("").Header(), "RateLimit", "Retry-After"), want)
		}
	})
}

func TestScriptsCanReadARefusal(t *testing.T) {
	tokens := named("tokens", perMinute(9, core.ByIP()))
	tokens.Header = "X-Tokens"
	everywhere(named("once", perMinute(1, core.ByIP())), tokens).with(core.Config{Headers: core.HeadersBoth}).run(t, func(t *testing.T, s site) {
		const expose = "Access-Control-Expose-Headers"
		s.expect("200", "")
		equal(t, "without CORS", headers(s.do("").Header(), expose), "")
		w := httptest.NewRecorder()
		w.Header().Set("Access-Control-Allow-Origin", "https://app.example")
		w.Header().Set(expose, "ETag, x-ratelimit-limit")
		s.ServeHTTP(w, newRequest(""))
		equal(t, "with CORS", headers(w.Header(), expose), "ETag, x-ratelimit-limit, Ratelimit, Ratelimit-Policy, Retry-After, "+
			"X-Ratelimit-Remaining, X-Ratelimit-Reset, X-Tokens-Limit, X-Tokens-Remaining, X-Tokens-Reset")
	})
}
