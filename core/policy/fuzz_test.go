package policy

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
)

var errorLine = regexp.MustCompile(`^limits\.yaml(:[1-9]\d*)?: \S`)

// Any file gives either mistakes, each on a printable line of its own, or a
// policy that the core accepts.
func FuzzRead(f *testing.F) {
	f.Add(everything(f))
	f.Add("rules: []\n...\n")
	f.Add("x-a: &a {name: a, <<: *a}\nrules: [*a, *a]")
	f.Add(`{"rules": [{"name": "a\u001b", "limit": "1,5MB/s", "key": {"first_of": [["ip"], "func:x"]}}]}`)
	for _, s := range limits.All {
		f.Add(oneRule("strategy: "+s.Name, "limit: 2.5 per 1h30m", "plans: {a: 1MB/s, b: 3}"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := read(text)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				if !errorLine.MatchString(line) || printable(line) != line {
					t.Fatalf("the error has the line %q", line)
				}
			}
			return
		}
		limiter, err := core.New(doc.Limiter)
		check(t, err)
		gate, err := limiter.Gate()
		check(t, err)
		check(t, gate.Update(doc.Policy))
		for i, rule := range gate.Rules() {
			if s := doc.Rules[i]; s.Name != rule.Name || !strings.HasPrefix(s.Text(), printable(rule.Limit.String())) || printable(s.Text()) != s.Text() {
				t.Fatalf("rule %q is described as %+v", rule.Name, s)
			}
		}
	})
}
