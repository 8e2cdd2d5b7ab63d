package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/redisstore"
	"github.com/sluice/sluice/internal/redistest"
)

const monitoring = "../../monitoring/"

// A query is PromQL, with the legend or summary that shows its labels.
type query struct {
	Expr   string `json:"expr"`
	Legend string `json:"legendFormat"`
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// alerts returns the alerts by name.
func alerts(t *testing.T) map[string]query {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	if err := yaml.Unmarshal(read(t, monitoring+"alerts.yml"), &file); err != nil {
		t.Fatal(err)
	}
	all := map[string]query{}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			all[rule.Alert] = query{rule.Expr, rule.Annotations.Summary}
		}
	}
	return all
}

// dashboard returns the queries of the panels and of the variables, as Grafana sends them with "All" chosen.
func dashboard(t *testing.T) (all []query) {
	var file struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
	}
	if err := json.Unmarshal(read(t, monitoring+"dashboard.json"), &file); err != nil {
		t.Fatal(err)
	}
	for _, panel := range file.Panels {
		all = append(all, panel.Targets...)
	}
	values := []string{"$__rate_interval", "2m", "$__range", "5m"}
	for _, variable := range file.Templating.List {
		if variable.Type == "query" {
			values = append(values, "$"+variable.Name, variable.AllValue)
			all = append(all, query{Expr: labelValues.ReplaceAllString(variable.Query, "count by ($2) ($1)")})
		}
	}
	for i := range all {
		all[i].Expr = strings.NewReplacer(values...).Replace(all[i].Expr)
	}
	return all
}

var (
	labelValues = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	selector    = regexp.MustCompile(`(sluice_\w+)(?:\{(.*?)\})?`)
	matcher     = regexp.MustCompile(`(\w+)(=~|!~|!=|=)"(.*?)"`)
	grouping    = regexp.MustCompile(`\b(?:by|on|without|ignoring) ?\((.*?)\)`)
	template    = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// exported returns a series of every kind that a collector exports, as Prometheus would store it.
func exported(t *testing.T) (series []string) {
	var text string
	synctest.Test(t, func(t *testing.T) {
		full := start(t, core.Config{}, core.Rule{Name: "full", Limit: core.Adaptive().Max(1), Wait: time.Millisecond})
		held, _ := full.Enter(t.Context(), ada)
		full.send(ada, 1)
		held.Done(200)
		text = shedding(t).scrape() + full.scrape()
	})
	shared := redisstore.New(redistest.Start(t).Client(t), redisstore.Config{})
	defer func() { _ = shared.Close() }()
	text += start(t, core.Config{Store: shared}).scrape()

	for line := range strings.Lines(text) {
		if m := selector.FindStringSubmatch(line); line[0] != '#' {
			series = append(series, fmt.Sprintf(`%s{job="api",instance="a",%s}`, m[1], m[2]))
		}
	}
	slices.Sort(series)
	return slices.Compact(series)
}

// unknownIn returns the metrics, labels and label values that q names and no series has.
func unknownIn(q query, series []string) (unknown []string) {
	exists := func(metric, label string) bool {
		return slices.ContainsFunc(series, func(s string) bool {
			return strings.HasPrefix(s, metric+"{") && (strings.Contains(s, "{"+label) || strings.Contains(s, ","+label))
		})
	}
	var kept []string // The query groups by these labels, or shows them.
	for _, m := range grouping.FindAllStringSubmatch(q.Expr, -1) {
		kept = append(kept, strings.Fields(strings.ReplaceAll(m[1], ",", " "))...)
	}
	for _, m := range template.FindAllStringSubmatch(q.Legend, -1) {
		if len(kept) > 0 && !slices.Contains(kept, m[1]) {
			unknown = append(unknown, m[1]+" in the result")
		} else {
			kept = append(kept, m[1])
		}
	}
	selectors := selector.FindAllStringSubmatch(q.Expr, -1)
	if len(selectors) == 0 {
		return []string{"any metric of Sluice's"}
	}
	for _, s := range selectors {
		wanted := []string{"job="}
		for _, label := range kept {
			wanted = append(wanted, label+"=")
		}
		for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
			if m[2] == "=" {
				wanted = append(wanted, m[0])
			} else {
				wanted = append(wanted, m[1]+"=")
			}
		}
		for _, label := range wanted {
			if !exists(s[1], label) {
				unknown = append(unknown, s[1]+"{"+label+"}")
			}
		}
	}
	return unknown
}

func TestQueriesNameMetricsAndLabelsThatExist(t *testing.T) {
	series, queries := exported(t), dashboard(t)
	for _, alert := range alerts(t) {
		queries = append(queries, alert)
	}
	for _, q := range queries {
		if unknown := unknownIn(q, series); len(unknown) > 0 {
			t.Errorf("%s: there is no %s", q.Expr, strings.Join(unknown, ", "))
		}
	}
	for _, wrong := range []query{
		{Expr: `sluice_store_losses_total`},
		{Expr: `slice_store_degraded`},
		{Expr: `sluice_store_degraded{rule=~".*"}`},
		{Expr: `sluice_decisions_total{result="denied"}`},
		{Expr: `sum by (reason) (sluice_decisions_total)`},
		{Expr: `sluice_store_degraded`, Legend: "{{ $labels.rule }}"},
		{Expr: `sum by (rule) (sluice_decisions_total)`, Legend: "{{result}}"},
	} {
		if len(unknownIn(wrong, series)) == 0 {
			t.Errorf("the check passes %v", wrong)
		}
	}
}

func TestEveryAlertIsTestedAndDescribed(t *testing.T) {
	tests, doc, all := string(read(t, monitoring+"alerts_test.yml")), string(read(t, "../../docs/operations.md")), alerts(t)
	if len(all) == 0 {
		t.Error("there are no alerts")
	}
	for name := range all {
		if !strings.Contains(tests, "alertname: "+name+"\n") {
			t.Errorf("no test fires %s", name)
		}
		if !strings.Contains(doc, "`"+name+"`") {
			t.Errorf("the docs lack %s", name)
		}
	}
}

// testRules runs promtool on a file of tests. Without promtool the test is skipped, or fails if
// SLUICE_REQUIRE_PROMTOOL is set.
func testRules(t *testing.T, file string) {
	t.Helper()
	program, err := exec.LookPath("promtool")
	if err != nil && os.Getenv("SLUICE_REQUIRE_PROMTOOL") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("needs promtool, which `make test` installs: %v", err)
	}
	if output, err := exec.CommandContext(t.Context(), program, "test", "rules", file).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestAlertsFire(t *testing.T) {
	// Go's cache of results knows only of the files that the test itself opens.
	read(t, monitoring+"alerts.yml")
	read(t, monitoring+"alerts_test.yml")
	testRules(t, monitoring+"alerts_test.yml")
}

func TestEveryPanelGetsData(t *testing.T) {
	var file strings.Builder
	file.WriteString("tests:\n- interval: 30s\n  input_series:\n")
	for _, series := range exported(t) {
		fmt.Fprintf(&file, "  - {series: %q, values: 1+1x10}\n", series)
	}
	file.WriteString("  promql_expr_test:\n")
	for _, q := range dashboard(t) {
		fmt.Fprintf(&file, "  - {expr: %q, eval_time: 5m, exp_samples: [{labels: '{}', value: 1}]}\n", "group("+q.Expr+")")
	}
	name := filepath.Join(t.TempDir(), "panels.yml")
	if err := os.WriteFile(name, []byte(file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	testRules(t, name)
}
