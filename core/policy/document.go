package policy

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/limits"
)

// A Document is what a valid policy file says.
type Document struct {
	// Policy has the rules and the lists, for [core.Gate.Update]. Stand-ins take
	// the place of named functions: a cost is 1, a condition holds, a key is
	// missing, and limit_for and on_refuse are not set.
	Policy core.Policy
	// Limiter has the file's settings, such as its trusted proxies, for [core.New].
	Limiter core.Config
	// Rules describes each of Policy.Rules, in the same order.
	Rules []Summary
}

// A Summary describes a rule of a file.
type Summary struct {
	Name string
	// Line is the line on which the rule starts.
	Line int
	// Clauses gives the rule in plain words, without its name. No clause has a line break.
	Clauses []string
	// Functions lists what the program must supply for the rule.
	Functions []Function
}

// Text returns the clauses as one line.
func (s Summary) Text() string { return strings.Join(s.Clauses, "; ") }

// A Function is a rule's use of something named in [Config].
type Function struct {
	// Field is "cost", "when", "key", "limit_for" or "on_refuse".
	Field string
	Name  string
}

// Read checks the file at path and returns what it says. It is for tools that
// lack the program's [Config], so it takes any function's name on trust. Its
// errors are those of [Open].
func Read(path string) (*Document, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	d := parse(&reader{path: path, config: &Config{}, standIns: true}, data)
	if err := d.err(); err != nil {
		return nil, err
	}
	return &d.Document, nil
}

var topFields = []string{
	"rules", "strategy", "allow", "deny",
	"trusted_proxies", "proxy_hops", "client_ip_header", "ipv6_prefix", "max_body", "max_waiters", "headers",
}

// A draft is a Document with its validation errors, and the lines that its parts come from.
type draft struct {
	Document
	*reader
	top   mapping // top is nil if the file is not a map.
	rules []*ruleReader
	nodes int
}

func parse(r *reader, data []byte) *draft {
	d := &draft{reader: r}
	root := r.root(data)
	if root == nil {
		return d
	}
	if root.Kind != yaml.MappingNode {
		r.errorf(root, `the file has no fields; start it with "rules:", and list the rules under that`)
		return d
	}
	d.top = r.fields(r.pairs(root, limits.Fold), topFields)
	d.nodes = countNodes(root)
	d.Limiter = r.settings(d.top)
	d.Policy.Allow = list(r, d.top, "allow", parseClient)
	d.Policy.Deny = list(r, d.top, "deny", parseClient)
	d.readRules(root)
	d.checkRules()
	if d.count == 0 {
		for _, rule := range d.rules {
			d.Rules = append(d.Rules, rule.summary())
		}
	}
	return d
}

func (d *draft) readRules(root *yaml.Node) {
	inherited := d.strategy(d.top, limits.SlidingWindow)
	// A file that is cut short before its first rule must not lift every limit.
	switch rules := d.top["rules"]; {
	case rules == nil:
		d.errorf(root, `the file has no rules; list them under "rules:", or write "rules: []" for none`)
	case isNull(rules):
		d.errorf(rules, `rules has no value; list them, or write "rules: []" for none`)
	case rules.Kind != yaml.SequenceNode:
		d.errorf(rules, `rules: this is not a list; start each rule with a dash, as in "- name: api"`)
	default:
		d.Policy.Rules = []core.Rule{}
		for i, n := range items(rules) {
			if d.full() {
				break
			}
			rule := d.rule(i, n, inherited)
			d.rules = append(d.rules, rule)
			d.Policy.Rules = append(d.Policy.Rules, rule.rule)
		}
	}
}
