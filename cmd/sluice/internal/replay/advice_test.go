package replay

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/bulk"
)

// traffic is rows for logOf, in any order.
type traffic []timedRow

type timedRow struct {
	at  time.Duration
	row string
}

func (t *traffic) add(at time.Duration, client int, format string, args ...any) {
	*t = append(*t, timedRow{at, fmt.Sprintf("%v 11.0.%d.%d ", at, client>>8, client&255) + fmt.Sprintf(format, args...)})
}

func (t traffic) log() string {
	var rows []string
	for _, r := range slices.SortedStableFunc(slices.Values(t), func(a, b timedRow) int { return cmp.Compare(a.at, b.at) }) {
		rows = append(rows, r.row)
	}
	return logOf(rows...)
}

func TestNoSuggestionRefusesAPageView(t *testing.T) {
	for seed := range uint64(bulk.Size(12, 2)) {
		random := rand.New(rand.NewPCG(seed, 31))
		files, browsers := 10+random.IntN(100), 1+random.IntN(10)
		file, gap := "/static/%d.png", time.Duration(random.IntN(400))*time.Millisecond
		if seed%2 == 0 {
			file, gap = "/api/%d", gap/10
		}
		var all traffic
		for client := range 100 {
			start := time.Duration(client) * time.Minute
			all.add(start, client, "GET / 200")
			for i := 1; client < browsers && i < files; i++ {
				all.add(start+time.Duration(i)*gap, client, "GET "+file+" 200", i)
			}
			for i := 0; client >= browsers && i < 2; i++ {
				all.add(start+time.Second, client, "GET /feed 200")
			}
		}
		const scraper = 999
		for i := range 2000 {
			all.add(time.Duration(i)*4*time.Millisecond, scraper, "GET /item/%d 200 user_agent=scrapy", i)
		}
		for _, limit := range []string{"limit: 100/1m", "limit: 500/day, strategy: calendar", "limit: 100/1m, strategy: token-bucket, burst: 10"} {
			f := replay(t, "rules: [{name: a, "+limit+"}]", all.log(), Config{}).Rules[0]
			i := slices.IndexFunc(f.Candidates, func(c Candidate) bool { return c.Suggested })
			if i < 0 || f.Candidates[i].ClientsRefused != 1 || f.Outliers[0].Agent != "scrapy" {
				t.Errorf("seed %d, %s, views of %d files: got %+v and %+v", seed, limit, files, f.Candidates, f.Outliers)
			}
		}
	}
}

// Each candidate is pasted into its rule, and the whole log is replayed again.
func TestCandidatesAllowForTheOtherRules(t *testing.T) {
	for seed := range uint64(bulk.Size(8, 2)) {
		random := rand.New(rand.NewPCG(seed, 32))
		var all traffic
		for client := range 40 {
			for range 1 + random.IntN(1+random.IntN([]int{300, 20, 20, 20}[client%4])) {
				all.add(time.Duration(random.IntN(300))*time.Second, client, "POST %s %d user=u%d",
					[]string{"/login", "/"}[random.IntN(2)], []int{200, 401}[random.IntN(2)], random.IntN(60))
			}
		}
		rules := []string{
			"name: login, routes: [POST /login], refund: [2xx]" + []string{"", ", ban: 1m", ", shadow: true"}[random.IntN(3)],
			"name: site" + []string{"", ", key: user", ", key: global, strategy: fixed-window", ", strategy: token-bucket"}[seed%4],
		}
		with := func(limits ...string) []RuleResult {
			return replay(t, fmt.Sprintf("rules: [{%s, %s}, {%s, %s}]", rules[0], limits[0], rules[1], limits[1]), all.log(), Config{}).Rules
		}
		limits := []string{"limit: 3/1m", "limit: 12/1m"}
		for i, rule := range with(limits...) {
			if len(rule.Candidates) < 3 {
				t.Errorf("seed %d: %s has the candidates %+v", seed, rule.Name, rule.Candidates)
			}
			for _, c := range rule.Candidates {
				pasted := slices.Clone(limits)
				pasted[i] = c.YAML
				if got := with(pasted...)[i]; got.Refused != c.Refused || got.ClientsRefused != c.ClientsRefused {
					t.Errorf("seed %d, %s: %+v refuses %d requests of %d clients", seed, rule.Name, c, got.Refused, got.ClientsRefused)
				}
			}
		}
	}
}

func TestManyAttackersAreNotOrdinary(t *testing.T) {
	bulk.Only(t)
	for _, attackers := range []int{10, 30, 60, 85, 100} {
		for _, status := range []int{401, 200} {
			var all traffic
			for client := range 100 {
				for i := range 1 + client%3 {
					if client >= attackers {
						all.add(time.Duration(i)*time.Second, client, "POST /login 200")
					}
				}
				for i := 0; client < attackers && i < 60+client; i++ {
					all.add(time.Duration(i)*time.Second, client, "POST /login %d user_agent=hydra", status)
				}
			}
			f := replay(t, "rules: [{name: login, limit: 5/15m}]", all.log(), Config{}).Rules[0]
			switch {
			case attackers == 100 && status == 200: // nothing sets any client apart
			case f.Suggested == nil:
				if !strings.Contains(fmt.Sprint(f.Notes), "no limit is suggested, because") || status == 401 && attackers < 100 {
					t.Errorf("%d attackers who get %d: no suggestion, and the notes %q", attackers, status, f.Notes)
				}
			case f.Suggested.Count != 4 || f.OutlierCount != int64(attackers):
				t.Errorf("%d attackers who get %d: got %v and %d outliers", attackers, status, f.Suggested, f.OutlierCount)
			case attackers > 10 && f.JustOver[len(f.JustOver)-1] != Outlier{"ip=11.0.0.0", 60, "/login", status, "hydra"}:
				t.Errorf("just over the limit are %+v", f.JustOver)
			}
		}
	}
}

func TestNotesOnRulesThatCountNothing(t *testing.T) {
	const rules = `rules: [{name: login, limit: 5/1m, routes: [POST /login], refund: [2xx]}, {name: typo, limit: 5/1m, routes: [/logn]}]`
	for failure, noted := range map[string]bool{"200": true, "401": false} {
		got := replay(t, rules, logOf("0s 192.0.2.1 POST /login 302", "1s 192.0.2.2 POST /login "+failure), Config{}).Rules
		if strings.Contains(fmt.Sprint(got[0].Notes), "core.Outcome") != noted || !strings.Contains(fmt.Sprint(got[1].Notes), "matches no request") {
			t.Errorf("where a failure is %s: got %q and %q", failure, got[0].Notes, got[1].Notes)
		}
	}
}

func TestLogThatIsMostlySkippedGetsAWarning(t *testing.T) {
	for others, warned := range map[int]bool{1: false, 13: true} {
		result := replay(t, `rules: [{name: a, limit: 5/1m}]`, logOf("0s 192.0.2.1 GET / 200")+strings.Repeat("something else\n", others), Config{})
		if strings.Contains(fmt.Sprint(result.Warnings), "most lines were skipped") != warned {
			t.Errorf("with %d other lines: got %q", others, result.Warnings)
		}
	}
}
