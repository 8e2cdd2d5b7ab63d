package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/examples/internal/demotest"
	"github.com/sluice/sluice/internal/stores"
)

const (
	home, office = "192.0.2.1", "192.0.2.2"

	right = `{"email":"ada@example.com","password":"sesame"}`
	wrong = `{"email":"ada@example.com","password":"guess"}`
)

// A service is two replicas, which take requests in turn.
type service struct {
	t        *testing.T
	replicas [2]http.Handler
	turn     atomic.Int32
	user     string
	cookie   string
}

func each(t *testing.T, test func(*testing.T, *service)) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		test(t, &service{t: t, replicas: [2]http.Handler{demotest.Start(t, app, open), demotest.Start(t, app, open)}})
	})
}

func (s *service) post(ip, path, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
	r.RemoteAddr, r.Header = ip+":1234", http.Header{"Content-Type": {"application/json"}, "X-User": {s.user}, "Cookie": {s.cookie}}
	s.replicas[s.turn.Add(1)%2].ServeHTTP(w, r)
	return w
}

func (s *service) expect(status int, retryAfter, ip, path, body string) {
	s.t.Helper()
	if w := s.post(ip, path, body); w.Code != status || w.Header().Get("Retry-After") != retryAfter {
		s.t.Fatalf("%s: %d with Retry-After %q, want %d with %q: %s", body, w.Code, w.Header().Get("Retry-After"), status, retryAfter, w.Body)
	}
}

// race posts a body n times at once, and compares how often each status comes.
func (s *service) race(n int, path, body string, want map[int]int) {
	s.t.Helper()
	statuses, got := make([]int, n), map[int]int{}
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { statuses[i] = s.post(home, path, body).Code })
	}
	wg.Wait()
	for _, status := range statuses {
		got[status]++
	}
	if !maps.Equal(got, want) {
		s.t.Fatalf("%s: statuses %v, want %v", body, got, want)
	}
}

func TestTenFailuresBanAnAccountAtOneIP(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		s.race(9, "/login", wrong, map[int]int{401: 9})
		time.Sleep(30 * time.Minute)
		s.expect(401, "", home, "/login", `{"EMAIL":" Ada@Example.com"}`)
		s.expect(429, "3600", home, "/login", right)
		s.expect(200, "", office, "/login", right)
		s.expect(401, "", home, "/login", `{"email":"bob@example.com"}`)
		time.Sleep(time.Hour - time.Second)
		s.expect(429, "1", home, "/login", right)
		time.Sleep(time.Second)
		s.expect(200, "", home, "/login", right)
	})
}

func TestParallelGuessesGetTenTries(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		s.race(50, "/login", wrong, map[int]int{401: 10, 429: 40})
		s.expect(429, "3600", home, "/login", right)
	})
}

func TestSuccessClearsTheAccountButNotTheIP(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		for range 11 {
			s.race(9, "/login", wrong, map[int]int{401: 9})
			s.expect(200, "", home, "/login", right)
		}
		s.expect(401, "", home, "/login", wrong)
		s.expect(429, "86400", home, "/login", right)
	})
}

func TestAHundredFailuresBanAnIP(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		for i := range 100 {
			time.Sleep(10 * time.Minute)
			s.expect(401, "", home, "/login", fmt.Sprintf(`{"email":"user%d@example.com"}`, i))
		}
		s.expect(429, "86400", home, "/login", right)
		s.expect(200, "", office, "/login", right)
		time.Sleep(24*time.Hour - time.Second)
		s.expect(429, "1", home, "/login", right)
		time.Sleep(time.Second)
		s.expect(200, "", home, "/login", right)
	})
}

// device returns the cookie that a successful login gives.
func (s *service) device() string {
	s.t.Helper()
	cookie, err := http.ParseSetCookie(s.post(home, "/login", right).Header().Get("Set-Cookie"))
	if err != nil {
		s.t.Fatal(err)
	}
	return cookie.Name + "=" + cookie.Value
}

// However guesses are spread over addresses and whatever cookies come with them, a day has at most
// a hundred for one account, and the owner signs in from a known device at any address.
func TestManyAddressesGetAHundredGuesses(t *testing.T) {
	each(t, func(t *testing.T, s *service) {
		random := rand.New(rand.NewPCG(1, 2))
		owner, checked := s.device(), 0
		for i := range 2000 {
			ip := fmt.Sprint("198.51.100.", random.IntN(200))
			id := fmt.Sprint(random.Uint64())
			s.cookie = []string{"", "device=" + id + ".00", "device=" + deviceToken(id, "eve@example.com")}[random.IntN(3)]
			if s.post(ip, "/login", wrong).Code == http.StatusUnauthorized {
				checked++
			}
			if i%100 == 0 {
				s.cookie = owner
				s.expect(200, "", ip, "/login", right)
				time.Sleep(time.Minute)
			}
		}
		if checked != 100 {
			t.Errorf("%d guesses were checked", checked)
		}
	})
}

func TestAStrangerAtTheOwnersAddressLocksNoDeviceOut(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		owner := s.device()
		s.race(10, "/login", wrong, map[int]int{401: 10})
		s.expect(429, "3600", home, "/login", right)
		s.cookie = owner
		s.expect(200, "", home, "/login", right)
	})
}

func TestAStolenCookieGetsTenGuesses(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		stolen, other := s.device(), s.device()
		s.cookie = stolen
		s.race(30, "/login", wrong, map[int]int{401: 10, 429: 20})
		s.cookie = other
		s.expect(200, "", home, "/login", right)
	})
}

func TestSMSCooldown(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		const phone = `{"phone":"+12025550100"}`
		s.expect(202, "", home, "/sms", phone)
		s.expect(429, "60", office, "/sms", phone)
		s.expect(400, "", home, "/sms", `{"phone":"+1 202 555 0100"}`)
		s.expect(202, "", home, "/sms", `{"phone":"+12025550101"}`)
		time.Sleep(59 * time.Second)
		s.expect(429, "1", home, "/sms", phone)
		time.Sleep(time.Second)
		s.expect(202, "", home, "/sms", phone)
	})
}

func TestAnOrderRunsOnce(t *testing.T) {
	each(t, func(_ *testing.T, s *service) {
		const tea = `{"item":"tea"}`
		s.user = "ada"
		s.race(2, "/orders", tea, map[int]int{201: 1, 409: 1})
		s.expect(409, "600", office, "/orders", tea)
		s.expect(201, "", home, "/orders", `{"item":"milk"}`)
		for range 2 { // an order that was turned down has not been received
			s.expect(400, "", home, "/orders", `{}`)
		}
		s.user = "bob"
		s.expect(201, "", home, "/orders", tea)
	})
}

func TestRefusalsUseTheEnvelope(t *testing.T) {
	each(t, func(t *testing.T, s *service) {
		s.race(10, "/login", wrong, map[int]int{401: 10})
		s.expect(202, "", home, "/sms", `{"phone":"+12025550100"}`)
		for _, c := range []struct{ path, body, code, message string }{
			{"/login", right, "banned", "banned for a while"},
			{"/login", `{"email":"a","email":"b"}`, "bad_request", "email"},
			{"/login", `{"email":"bob@example.com"}`, "error", "password is wrong"},
			{"/sms", `{"phone":"+12025550100"}`, "limit", "just been sent"},
		} {
			w := s.post(home, c.path, c.body)
			var got envelope
			if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil {
				t.Fatal(err)
			}
			if got.Code != c.code || !strings.Contains(got.Message, c.message) ||
				got.TraceID == "" || got.TraceID != w.Header().Get("X-Request-Id") ||
				w.Header().Get("Content-Type") != "application/json" {
				t.Errorf("%s: %+v with %v, want code %s and %q", c.body, got, w.Header(), c.code, c.message)
			}
		}
	})
}
