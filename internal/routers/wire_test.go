package routers

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/storetest"
)

var quota = []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"}

func epoch(d time.Duration) int64 { return storetest.Start.Add(d).Unix() }

func TestRefusal(t *testing.T) {
	everywhere(core.Rule{Name: `<a "b">`, Limit: core.FixedWindow(1, time.Minute)}).run(t, func(t *testing.T, s site) {
		equal(t, "allowed", headers(s.do("").Header(), quota...), fmt.Sprintf("1|0|%d|", epoch(time.Minute)))
		time.Sleep(20 * time.Second)
		w := s.do("")
		equal(t, "refused", headers(w.Header(), quota...), fmt.Sprintf("1|0|%d|40", epoch(time.Minute)))
		equal(t, "other headers", headers(w.Header(), "Content-Type", "Cache-Control", "RateLimit"), "application/problem+json|no-store|")
		equal(t, "body", w.Body.String(), `{"type":"about:blank","title":"Too Many Requests","status":429,"detail":"Too many requests.",`+
			`"reason":"limit","rule":"\u003ca \"b\"\u003e","retry_after":40}`+"\n")
	})
}

func TestRetryAfterIsAtLeastASecond(t *testing.T) {
	everywhere(core.Rule{Name: "r", Limit: core.TokenBucket(5, time.Second).Burst(1)}).run(t, func(t *testing.T, s site) {
		s.do("")
		equal(t, "headers", headers(s.do("").Header(), quota...), fmt.Sprintf("1|0|%d|1", epoch(time.Second)))
	})
}

func TestCostThatCanNeverFit(t *testing.T) {
	rule := core.Rule{Name: "r", Limit: core.FixedWindow(10, time.Minute), Cost: func(*core.Request) int64 { return 11 }, Status: 402, Message: "Pay."}
	everywhere(rule).run(t, func(t *testing.T, s site) {
		w := s.do("")
		equal(t, "status", w.Code, 402)
		equal(t, "headers", headers(w.Header(), quota...), fmt.Sprintf("10|10|%d|", epoch(0)))
		equal(t, "says so", strings.Contains(w.Body.String(), "Pay. This request can never fit"), true)
	})
}

func TestTightestRuleAcrossMiddlewares(t *testing.T) {
	tight, loose := named("tight", perMinute(2, core.ByIP())), named("loose", perMinute(9, core.ByIP()))
	shadow := core.Rule{Name: "shadow", Limit: core.Cooldown(time.Hour), Shadow: true, Header: "X-Shadow"}
	for i, global := range [][][]core.Rule{{{tight}, {loose}}, {{loose}, {tight}}, {{loose, tight, shadow}}} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			app{global: global}.run(t, func(t *testing.T, s site) {
				for _, want := range []string{"2|1|", "2|0|", "2|0|"} {
					equal(t, "headers", headers(s.do("").Header(), quota[0], quota[1], "X-Shadow-Limit"), want)
				}
			})
		})
	}
}

func TestHeaderStyles(t *testing.T) {
	const ietf = `"burst";q=1;w=60, "d%C3%ADa \"1\"";q=9;w=86400|"burst";r=0;t=60;a=0;w=60, "d%C3%ADa \"1\"";r=8;t=86400;a=8;w=86400`
	a := everywhere(
		core.Rule{Name: "burst", Limit: core.SlidingWindow(1, time.Minute)},
		core.Rule{Name: `día "1"`, Limit: core.FixedWindow(9, 24*time.Hour)},
		core.Rule{Name: "tokens", Limit: core.FixedWindow(500, time.Minute), Header: "X-Tokens", Cost: func(*core.Request) int64 { return 200 }},
	)
	for style, want := range map[core.HeaderStyle]string{
		core.HeadersX: "0|300||", core.HeadersIETF: "|300|" + ietf, core.HeadersBoth: "0|300|" + ietf, core.HeadersNone: "|||",
	} {
		t.Run(fmt.Sprint(style), func(t *testing.T) {
			a.with(core.Config{Headers: style}).run(t, func(t *testing.T, s site) {
				names := []string{"X-RateLimit-Remaining", "X-Tokens-Remaining", "RateLimit-Policy", "RateLimit"}
				equal(t, "allowed", headers(s.do("").Header(), names...), want)
				// No t is later than Retry-After.
				equal(t, "refused", headers(s.do("").Header(), append(names, "Retry-After")...), strings.Replace(want, "t=86400;a=8;w=86400", "t=60;a=8;w=60", 1)+"|60")
			})
		})
	}
}

func TestOnRefuse(t *testing.T) {
	answer := func(who string) func(http.ResponseWriter, *http.Request, core.Pass) {
		return func(w http.ResponseWriter, r *http.Request, p core.Pass) {
			w.WriteHeader(p.Status)
			fmt.Fprint(w, who, " ", r.URL.Path, " ", p.Rule, " ", p.RetryAfter)
		}
	}
	own := named("own", perMinute(1, core.ByIP(), "/own"))
	own.OnRefuse = answer("rule")
	everywhere(own, perMinute(1, core.ByIP(), "/")).on("GET /", "GET /own").with(core.Config{OnRefuse: answer("config")}).run(t, func(t *testing.T, s site) {
		for target, want := range map[string]string{"/": "config / r 1m0s", "/own": "rule /own own 1m0s"} {
			s.do("GET " + target)
			w := s.do("GET " + target)
			equal(t, "answer", fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After"), " ", w.Body), "429 60 "+want)
		}
	})
}

func TestCORSBeforeTheLimiter(t *testing.T) {
	everywhere(perMinute(1, core.ByIP())).run(t, func(t *testing.T, s site) {
		limited := s.Handler
		s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w.Header().Set("Access-Control-Allow-Origin", "*"); r.Method != http.MethodOptions {
				limited.ServeHTTP(w, r)
			}
		})
		s.expect("200 200 200 429", "OPTIONS /", "OPTIONS /", "GET /", "GET /")
		equal(t, "the refusal's CORS header", s.do("").Header().Get("Access-Control-Allow-Origin"), "*")
	})
}

// Whatever the order of the rules and gates, names that differ only in case make one item, the tightest.
func TestNamesThatDifferInCaseMakeOneItem(t *testing.T) {
	tight, loose := named(`Api,"x";r=7`, perMinute(2, core.ByIP())), named(`api,"X";r=7`, perMinute(9, core.ByIP()))
	for i, global := range [][][]core.Rule{{{tight}, {loose}}, {{loose}, {tight}}, {{loose, tight}}, {{tight, loose}}} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			app{global: global}.with(core.Config{Headers: core.HeadersIETF}).run(t, func(t *testing.T, s site) {
				for _, left := range []int{1, 0, 0} {
					want := fmt.Sprintf(`"Api,\"x\";r=7";q=2;w=60|"Api,\"x\";r=7";r=%d;t=60;a=%[1]d;w=60`, left)
					equal(t, "fields", headers(s.do("").Header(), "RateLimit-Policy", "RateLimit"), want)
				}
			})
		})
	}
}
