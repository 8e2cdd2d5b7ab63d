package core_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
)

// plain is the rule that the benchmarks time. It allows every request.
var plain = core.Rule{Name: "r", Limit: core.TokenBucket(1e6, time.Hour).Burst(1e12)}

func benchGate(b *testing.B, config core.Config, rules ...core.Rule) *core.Gate {
	limiter, err := core.New(config)
	if err != nil {
		b.Fatal(err)
	}
	gate, err := limiter.Gate(rules...)
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	return gate
}

func benchEnter(b *testing.B, gate *core.Gate) {
	for b.Loop() {
		pass, _ := gate.Enter(context.Background(), client)
		if pass.Done(http.StatusOK); !pass.Allowed {
			b.Fatal(pass.Err())
		}
	}
}

// A plain rule pays nothing for features that other rules of its limiter use.
func BenchmarkEnter(b *testing.B) {
	featured := core.Rule{
		Name: "featured", Limit: plain.Limit, Plans: map[string]core.Limit{"pro": core.Unlimited()},
		Settle: true, Refund: core.Succeeded, Ban: time.Hour,
	}
	b.Run("plain", func(b *testing.B) { benchEnter(b, benchGate(b, core.Config{}, plain)) })
	b.Run("plain beside features", func(b *testing.B) {
		gate := benchGate(b, core.Config{Plan: func(*core.Request) string { return "free" }}, plain)
		if _, err := gate.Limiter().Gate(featured); err != nil {
			b.Fatal(err)
		}
		if err := gate.Limiter().Ban(b.Context(), "r", &core.Request{IP: netip.IPv6Loopback()}, time.Hour); err != nil {
			b.Fatal(err)
		}
		benchEnter(b, gate)
	})
	b.Run("observed", func(b *testing.B) { benchEnter(b, benchGate(b, core.Config{Observe: func(core.Decision) {}}, plain)) })
	b.Run("features", func(b *testing.B) { benchEnter(b, benchGate(b, core.Config{}, featured)) })
}

func BenchmarkDenyList(b *testing.B) {
	for _, size := range []int{1, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var deny []string
			for i := range size { // around the client, but not over it
				deny = append(deny, fmt.Sprintf("%d.%d.%d.128/25", 192+i>>16, i>>8&255, i&255))
			}
			benchEnter(b, benchGate(b, core.Config{Deny: deny}, plain))
		})
	}
}

func benchServe(b *testing.B, gate *core.Gate) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Accept", "*/*")
	var adapter core.Adapter = plainAdapter{func(http.ResponseWriter, *http.Request) int { return http.StatusOK }}
	for b.Loop() {
		clear(w.Header())
		if refused := gate.Serve(w, r, adapter); refused != nil {
			b.Fatal(refused)
		}
	}
}

func BenchmarkServe(b *testing.B) {
	byUser := core.Rule{Name: "r", Limit: plain.Limit, Key: core.ByUser()}
	b.Run("plain", func(b *testing.B) { benchServe(b, benchGate(b, core.Config{}, plain)) })
	b.Run("by user", func(b *testing.B) {
		benchServe(b, benchGate(b, core.Config{User: func(*core.Request) string { return "ada" }}, byUser))
	})
	b.Run("observed", func(b *testing.B) { benchServe(b, benchGate(b, core.Config{Observe: func(core.Decision) {}}, plain)) })
}

// The key is the last member of a body of about that many bytes.
func BenchmarkBodyKey(b *testing.B) {
	for _, size := range []int{100, 60_000} {
		for _, c := range []struct {
			name, kind, body string
			key              core.Key
		}{
			{"json", "application/json", `{"items":[` + strings.Repeat(`{"id":1234,"name":"one thing"},`, size/31) + `0],"email":"ada@example.com"}`, core.ByJSON("email")},
			{"form", "application/x-www-form-urlencoded", strings.Repeat("item=one+thing+of+a+long%2C+list&", size/33) + "email=ada%40example.com", core.ByForm("email")},
		} {
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				gate := benchGate(b, core.Config{}, core.Rule{Name: "r", Limit: plain.Limit, Key: core.IgnoreCase(c.key)})
				r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(c.body))
				r.Header.Set("Content-Type", c.kind)
				for b.Loop() {
					r.Body = io.NopCloser(strings.NewReader(c.body))
					pass, _ := gate.Enter(context.Background(), &core.Request{HTTP: r})
					if pass.Done(http.StatusOK); !pass.Allowed {
						b.Fatal(pass.Err())
					}
				}
			})
		}
	}
}
