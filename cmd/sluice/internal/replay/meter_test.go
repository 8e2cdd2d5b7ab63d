package replay

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/bulk"
)

// bursts is one client's requests, in bursts and lulls of about window.
func bursts(random *rand.Rand, window time.Duration, most int) string {
	var rows []string
	var now time.Duration
	for range 6 {
		n := 1 + random.IntN(most)
		for range n {
			now += time.Duration(random.IntN(3)) * (window / time.Duration(n)).Truncate(window/1000)
			rows = append(rows, fmt.Sprintf("%v 192.0.2.1 GET / %d", now, 200+201*random.IntN(2)))
		}
		now += window * time.Duration(random.IntN(3)) / 2
	}
	return logOf(rows...)
}

// The gate itself says whether a suggestion is enough, and whether one less would be.
func TestSuggestionIsTheLeastThatRefusesNothing(t *testing.T) {
	for _, c := range []struct {
		fields string // with N for the count
		window time.Duration
		most   int
	}{
		{"limit: N/10s", 10 * time.Second, 20},
		{"limit: N/10s", 10 * time.Second, 250},
		{"limit: N/10s, refund: [2xx]", 10 * time.Second, 20},
		{"limit: N/10s, refund: [2xx]", 10 * time.Second, 500},
		{"limit: N/10s, strategy: fixed-window", 10 * time.Second, 20},
		{"limit: N/10s, strategy: fixed-window, refund: [2xx]", 10 * time.Second, 20},
		{"limit: N/10s, strategy: token-bucket", 10 * time.Second, 60},
		{"limit: N/10s, strategy: token-bucket, refund: [2xx]", 10 * time.Second, 20},
		{"limit: N/10s, strategy: token-bucket, burst: N0", 100 * time.Second, 100},
		{"limit: N/10h, strategy: leaky-bucket, queue: 10000, wait: 61m1s", 10 * time.Hour, 20},
		{"limit: N/10h, strategy: leaky-bucket, queue: 10000}, {name: b, limit: unlimited, timeout: 1h", 10 * time.Hour, 20},
		{"limit: N/10h, strategy: leaky-bucket, queue: 10000, timeout: 7h, refund: [2xx]", 10 * time.Hour, 20},
		{"limit: N/hour, strategy: calendar, zone: Asia/Kolkata", time.Hour, 20},
		{"limit: N/day, strategy: calendar, zone: Europe/Berlin", day, 20},
		{"limit: N/week, strategy: calendar, zone: America/New_York", 7 * day, 20},
		{"limit: N/month, strategy: calendar, zone: UTC", 30 * day, 20},
		{"limit: N/month, strategy: calendar, start_day: 17", 30 * day, 20},
		{"limit: N/month, strategy: calendar, start_day: 31, zone: Asia/Tokyo", 30 * day, 20},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		for range bulk.Size(10, 1) {
			log := bursts(random, c.window, c.most)
			at := func(n int64) *Figures {
				fields := strings.NewReplacer("N/", fmt.Sprint(n, "/"), "N0", fmt.Sprint(max(10*n, 1))).Replace(c.fields)
				return replay(t, "rules: [{name: a, "+fields+"}]", log, Config{}).Rules[0].Figures
			}
			if n := at(3).For99.Count; at(n).Refused != 0 || at(n-1).Refused == 0 {
				t.Fatalf("%s: %d refuses %d, and one less refuses %d", c.fields, n, at(n).Refused, at(n-1).Refused)
			}
		}
	}
}

func TestSuggestionIsEnough(t *testing.T) {
	for _, c := range []struct{ rule, suggested string }{
		{"limit: 9/10s, strategy: token-bucket, burst: 2", "limit: %d/10s, strategy: token-bucket, burst: %d"},
		{"limit: 9/10s, strategy: leaky-bucket", "limit: %d/10s, strategy: leaky-bucket, queue: %d"},
		{"limit: 9/10s, strategy: token-bucket, warm_up: 1m", "limit: %d/10s"},
		{"limit: 9/10s, refund: [2xx], ban: 1h", "limit: %d/10s, refund: [2xx], ban: 1h"},
		{"limit: 9/10s, strategy: fixed-window, reset_on: [2xx]", "limit: %d/10s, strategy: fixed-window, reset_on: [2xx]"},
	} {
		random := rand.New(rand.NewPCG(3, 4))
		for range bulk.Size(10, 1) {
			log := bursts(random, 10*time.Second, 30)
			s := replay(t, "rules: [{name: a, "+c.rule+"}]", log, Config{}).Rules[0].For99
			numbers := []any{s.Count}
			if _, modifier, ok := strings.Cut(s.Limit, ", "); ok {
				var name string
				var n int
				_, _ = fmt.Sscan(strings.TrimSuffix(modifier, ")"), &name, &n)
				numbers = append(numbers, n)
			}
			if r := replay(t, "rules: [{name: a, "+fmt.Sprintf(c.suggested, numbers...)+"}]", log, Config{}); r.Refused != 0 {
				t.Fatalf("%s: %s refuses %d", c.rule, s.Limit, r.Refused)
			}
		}
	}
}

func TestASuggestedBurstStartsNoBan(t *testing.T) {
	const head = "rules:\n- name: a\n  strategy: token-bucket\n  refund: [2xx]\n  ban: 1h\n  "
	log := logOf("0s 192.0.2.1 GET / 401", "1m 192.0.2.1 GET / 401", "30m 192.0.2.1 GET / 200")
	s := replay(t, head+"limit: 30/1h\n  burst: 3", log, Config{}).Rules[0].For99
	if r := replay(t, head+strings.ReplaceAll(s.YAML, "\n", "\n  "), log, Config{}); r.Refused != 0 {
		t.Errorf("%s refuses %d", s.Limit, r.Refused)
	}
}

func TestSuggestionsLeaveTheirShare(t *testing.T) {
	// Of 2,000 clients, 1% is 20 and 0.1% is 2. The busiest make 30, 29, 28… requests.
	log := crowd(2000, func(i int) int { return max(30-i, 1) })
	if got := replay(t, `rules: [{name: a, limit: 1/1m}]`, log, Config{}).Rules[0]; got.For99.Count != 10 || got.For999.Count != 28 {
		t.Errorf("got %v and %v", got.For99, got.For999)
	}
}

func TestAShownKeyIsReplayedByItsSource(t *testing.T) {
	log := logOf("0s 192.0.2.1 GET /?org=acme 200", "1s 192.0.2.2 GET /?org=acme 200", "2s 192.0.2.2 GET /?org=globex 200")
	if got := replay(t, `rules: [{name: a, limit: 1/1m, key: {shown_as: {org: "query:org"}}, warn_at: 50%}]`, log, Config{}); got.Refused != 1 {
		t.Errorf("%d were refused, want 1", got.Refused)
	}
}
