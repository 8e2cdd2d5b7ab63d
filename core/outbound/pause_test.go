package outbound_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/outbound"
	"github.com/sluice/sluice/internal/stores"
)

var generous = core.TokenBucket(100, time.Second)

// pauseAfter returns how long the next call waits after an answer, whose headers are lines of text.
func pauseAfter(t *testing.T, status int, headers string, options ...outbound.Option) time.Duration {
	t.Helper()
	v := &vendor{answer: func(_ int, w http.ResponseWriter, _ *http.Request) {
		for line := range strings.SplitSeq(headers, "\n") {
			name, value, _ := strings.Cut(line, ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(status)
	}}
	r := newReplica(t, core.Config{}, v)
	gate, err := r.Gate(core.Rule{Name: "r", Limit: generous})
	if err != nil {
		t.Fatal(err)
	}
	r.Transport = outbound.Transport(gate, v, options...)
	r.call(vendorURL)
	_, took := r.call(vendorURL)
	return took
}

func TestVendorsAnswers(t *testing.T) {
	const sent = "Date: Tue, 14 Nov 2023 22:13:20 GMT\n" // The epoch is 1700000000.
	for _, c := range []struct {
		status  int
		headers string
		want    string
	}{
		{403, "Retry-After: 60", "1m"},
		{529, "Retry-After: 5", "5s"},
		{429, "Retry-After: 1700000020", "20s"},
		{429, "Retry-After: 1699999990", "0s"},
		{429, "Retry-After: 2\nRetry-After-Ms: 1500", "1.5s"},
		{429, "Retry-After: Tue, 14 Nov 2023 22:13:40 UTC", "20s"},
		{429, "Retry-After: Tue, 14 Nov 2023 23:13:40 +0100", "20s"},
		{403, "", "0s"},
		{429, "", "0s"},
		{301, "Retry-After: 60", "0s"},

		{403, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1700001800", "30m"},
		{200, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1700000090", "90s"},
		{403, "X-RateLimit-Remaining: 4000\nX-RateLimit-Reset: 1700001800", "0s"},
		{429, "X-RateLimit-Remaining: 4000\nX-RateLimit-Reset: 1700001800", "0s"},
		{403, "X-RateLimit-Reset: 1700001800", "0s"},
		{429, "X-RateLimit-Reset: 1700001800", "30m"},
		{200, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1700000090\nAge: 30", "0s"},
		{200, "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1700000009.123\nX-RateLimit-Reset-After: 1.25", "1.25s"},

		{200, "x-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 20ms\nx-ratelimit-remaining-tokens: 9\nx-ratelimit-reset-tokens: 6m0s", "20ms"},
		{429, "x-ratelimit-remaining-requests: 0\nx-ratelimit-reset-requests: 1s\nx-ratelimit-remaining-tokens: 0\nx-ratelimit-reset-tokens: 6m0s", "6m"},
		{429, "x-ratelimit-remaining-project-tokens: 0\nx-ratelimit-reset-project-tokens: 3s", "3s"},
		{200, "x-ratelimit-remaining-tokens: -1\nx-ratelimit-reset-tokens: 9", "0s"},

		{200, "anthropic-ratelimit-requests-remaining: 0\nanthropic-ratelimit-requests-reset: 2023-11-14T22:13:50Z", "30s"},
		{200, "anthropic-ratelimit-input-tokens-remaining: 0\nanthropic-ratelimit-input-tokens-reset: 2023-11-14T22:13:50Z", "30s"},
		{200, "anthropic-ratelimit-output-tokens-remaining: 0\nanthropic-ratelimit-output-tokens-reset: 2023-11-14T22:13:50Z", "30s"},
		{200, "anthropic-ratelimit-tokens-remaining: 0\nanthropic-ratelimit-tokens-reset: 2023-11-14T22:13:50Z", "30s"},
		{429, "anthropic-ratelimit-tokens-remaining: 0\nanthropic-ratelimit-tokens-reset: 2023-11-14T22:13:50Z\nRetry-After: 3", "3s"},

		{200, "RateLimit-Remaining: 0\nRateLimit-Reset: 7", "7s"},
		{200, "RateLimit-Remaining: 0;a=1\nRateLimit-Reset: 7;b=2", "7s"},
		{200, "RateLimit: limit=100, remaining=0, reset=5", "5s"},
		{200, "RateLimit: limit=100, remaining=1, reset=5", "0s"},
		{200, `RateLimit: "day";r=5;t=900, "burst";r=0;t=8`, "8s"},
		{200, "RateLimit: \"a\";a=0;w=8\nRateLimit: \"b\";a=0;w=11;pk=:YQ==:", "11s"},
		{200, `RateLimit: "a;r=0;t=50,\";r=0";t=9`, "0s"},
		{200, `RateLimit: "a";r=0;t=-4`, "0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			want, _ := time.ParseDuration(c.want)
			if got := pauseAfter(t, c.status, sent+c.headers); got != want {
				t.Errorf("%d %q: a pause of %v, want %v", c.status, c.headers, got, want)
			}
		})
	}
}

// Every spelling of one moment gives the same pause, however far the vendor's clock is from ours.
func TestEverySpellingOfATimeGivesOnePause(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		synctest.Test(t, func(t *testing.T) {
			wait := time.Duration(random.IntN(5000)-500) * time.Second
			now := time.Unix(1_500_000_000+random.Int64N(1e9), 0).UTC()
			end := now.Add(wait)
			for _, text := range []string{
				fmt.Sprint(wait.Seconds()), wait.String(), fmt.Sprint(wait.Milliseconds(), "ms"), fmt.Sprint(end.Unix()), fmt.Sprint(end.UnixMilli()),
				end.Format(http.TimeFormat), end.In(time.FixedZone("", 7200)).Format(time.RFC3339),
			} {
				for _, header := range []string{"Retry-After: ", "X-RateLimit-Remaining: 0\nX-RateLimit-Reset: "} {
					if got := pauseAfter(t, 403, "Date: "+now.Format(http.TimeFormat)+"\n"+header+text); got != min(max(wait, 0), time.Hour) {
						t.Errorf("%q, which is %v ahead: a pause of %v", header+text, wait, got)
					}
				}
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		if got := pauseAfter(t, 429, fmt.Sprint("Retry-After: ", time.Now().Unix()+20)); got != 20*time.Second {
			t.Errorf("an epoch with no Date: a pause of %v", got)
		}
	})
}

func TestNoHeaderPausesForMoreThanAnHour(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	pieces := []string{
		"0", "7", "-", "+", ".", "e", "h", "ms", " ", ",", ";", `"`, `\`, "NaN", "Inf", "0x1p9", "\xff", "1700000000", "9223372036854775807",
		strings.Repeat("9", 400), "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "Fri, 31 Dec 9999 23:59:59 GMT", "Mon, 01 Jan 0001 00:00:00 GMT",
	}
	starts := []string{
		"Retry-After: ", "Retry-After-Ms: ", "X-RateLimit-Reset: ", "X-RateLimit-Reset-After: ", "X-RateLimit-Reset-Tokens: ",
		`RateLimit: "a";r=0;t=`, "RateLimit: remaining=0, reset=", "RateLimit: ",
	}
	noise := func() (text string) {
		for range 1 + random.IntN(3) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	capped := 0
	for range 1000 {
		synctest.Test(t, func(t *testing.T) {
			headers := "Date: " + noise() + "\n" + starts[random.IntN(len(starts))] + noise()
			if got := pauseAfter(t, 429, headers); got > time.Hour {
				t.Errorf("%q: a pause of %v", headers, got)
			} else if got == time.Hour {
				capped++
			}
		})
	}
	if capped == 0 {
		t.Error("no value reached the cap")
	}
}

func TestPauseForReplacesTheReading(t *testing.T) {
	own := outbound.PauseFor(func(resp *http.Response) time.Duration {
		minutes, _ := strconv.Atoi(resp.Header.Get("X-Minutes"))
		return time.Duration(minutes) * time.Minute
	})
	for minutes, want := range map[string]time.Duration{"2": 2 * time.Minute, "0": 0, "-2": 0, "900": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			if got := pauseAfter(t, 429, "Retry-After: 9\nX-Minutes: "+minutes, own); got != want {
				t.Errorf("%s minutes: a pause of %v", minutes, got)
			}
		})
	}
}

// An answer about one caller pauses no other caller, and an overloaded host pauses them all.
func TestWhoIsPaused(t *testing.T) {
	host := core.Rule{Name: "host", Limit: generous}
	token := core.Rule{Name: "token", Limit: generous, Key: core.ByBearer()}
	joined := core.Rule{Name: "joined", Limit: generous, Key: core.Join(core.ByIP(), core.ByBearer())}
	user := core.Rule{Name: "user", Limit: generous, Key: core.ByUser()} // No call has a user.
	all := core.Rule{Name: "all", Limit: generous, Key: core.Global()}
	for name, c := range map[string]struct {
		rules         []core.Rule
		status        int
		refused, want string
	}{
		"a spent token":       {[]core.Rule{host, token, all}, 429, "ada", "ada"},
		"a 403":               {[]core.Rule{token, host}, 403, "ada", "ada"},
		"a token at the host": {[]core.Rule{host, joined}, 429, "ada", "ada"},
		"an unused key":       {[]core.Rule{user, token}, 429, "ada", "ada"},
		"no token":            {[]core.Rule{host, token}, 429, "none", "none"},
		"no host rule":        {[]core.Rule{all, token}, 429, "ada", "ada"},
		"no narrower rule":    {[]core.Rule{host, all}, 429, "ada", "ada bob none"},
		"a 503":               {[]core.Rule{host, token}, 503, "ada", "ada bob none"},
		"a 503, no host rule": {[]core.Rule{token}, 503, "ada", "ada"},
		"a 529":               {[]core.Rule{host, token}, 529, "ada", "ada bob none"},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				v := refusing(1, c.status, "1800")
				goes := func(caller string) bool {
					req, _ := http.NewRequest(http.MethodGet, vendorURL, nil)
					if caller != "none" {
						req.Header.Set("Authorization", "Bearer "+caller)
					}
					r := newReplica(t, core.Config{Store: open()}, v, c.rules...)
					r.Timeout = time.Minute
					resp, err := r.Do(req)
					if err == nil {
						_ = resp.Body.Close()
					}
					return err == nil
				}
				goes(c.refused)
				var paused []string
				for _, caller := range []string{"ada", "bob", "none"} {
					if !goes(caller) {
						paused = append(paused, caller)
					}
				}
				if got := strings.Join(paused, " "); got != c.want {
					t.Errorf("paused %q, want %q", got, c.want)
				}
			})
		})
	}
}
