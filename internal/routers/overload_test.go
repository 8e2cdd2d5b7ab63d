package routers

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
)

var oneAtATime = core.Rule{Name: "overload", Limit: core.Adaptive().Max(1)}

func (s site) baseline() time.Duration {
	for _, rule := range s.limiter.Stats().Rules {
		if rule.Adaptive != nil {
			return rule.Adaptive.Baseline
		}
	}
	return -1
}

func TestOverloadedAnswerAndStreams(t *testing.T) {
	everywhere(oneAtATime).serving(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(10 * time.Millisecond)
		if r.URL.RawQuery == "stream" {
			_ = http.NewResponseController(w).Flush()
		}
		if r.URL.RawQuery != "" {
			time.Sleep(time.Minute)
		}
	}).run(t, func(t *testing.T, s site) {
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { s.expect("200", "GET /?stream") })
		}
		time.Sleep(time.Second)
		s.expect("200", "GET /")
		wg.Wait()
		equal(t, "baseline", s.baseline(), 10*time.Millisecond)

		wg.Go(func() { s.expect("200", "GET /?slow") })
		synctest.Wait()
		w := s.do("GET /")
		retry, _ := strconv.Atoi(w.Header().Get("Retry-After"))
		if w.Code != http.StatusServiceUnavailable || retry < 1 || retry > 5 || !strings.Contains(w.Body.String(), `"reason":"overloaded"`) {
			t.Errorf("got %d %v %s", w.Code, w.Header(), w.Body)
		}
		wg.Wait()
	})
}

func TestPacedBodiesAndQuickErrorsAreNotMeasured(t *testing.T) {
	down, up := core.Rule{Name: "down", Limit: core.Bandwidth(100, time.Second)}, core.Rule{Name: "up", Limit: core.Bandwidth(100, time.Second).Upload()}
	for name, gates := range map[string][][]core.Rule{
		"one gate": {{oneAtATime, down, up}}, "outside": {{down, up}, {oneAtATime}}, "inside": {{oneAtATime}, {down, up}},
	} {
		t.Run(name, func(t *testing.T) {
			app{global: gates}.serving(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.RawQuery == "fail" {
					w.WriteHeader(http.StatusBadGateway)
					return
				}
				body, _ := io.ReadAll(r.Body)
				time.Sleep(10 * time.Millisecond)
				_, _ = w.Write(body)
			}).run(t, func(t *testing.T, s site) {
				start := time.Now()
				s.expect("502 200 502", "GET /?fail", "GET /\n\n"+strings.Repeat("x", 500), "GET /?fail")
				equal(t, "it was paced", time.Since(start) > 7*time.Second, true)
				equal(t, "baseline", s.baseline(), 10*time.Millisecond)
			})
		})
	}
}

func TestHijackedConnectionHoldsNoAdaptiveSlot(t *testing.T) {
	everywhere(oneAtATime).serving(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	}).listen(t, (*httptest.Server).Start, func(t *testing.T, s site, server *httptest.Server) {
		for range 3 {
			equal(t, "status", get(t, server).StatusCode, http.StatusOK)
		}
		equal(t, "slots", s.slots(), 0)
	})
}

func TestFairByAFieldOfTheBody(t *testing.T) {
	rule := oneAtATime
	rule.FairBy = core.ByJSON("tenant")
	everywhere(rule).on("POST /").run(t, func(t *testing.T, s site) {
		const head = "POST /\nContent-Type: application/json\n\n"
		whole := `{"tenant": "a", "text": "` + strings.Repeat("x", 1<<17) + `"}`
		equal(t, "the handler has the whole body", s.do(head+whole).Body.String() == whole, true)
		s.expect("200 400", head+`{}`, head+`{"tenant": "a", "tenant": "b"}`)
	})
}
