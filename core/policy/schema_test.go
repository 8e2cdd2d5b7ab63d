package policy

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core/internal/limits"
)

func TestSchemaHasTheReadersNames(t *testing.T) {
	type schema struct {
		Properties, Definitions map[string]schema
		AnyOf                   []schema
		Enum                    []string
	}
	data, err := os.ReadFile("schema.json")
	check(t, err)
	var top schema
	check(t, json.Unmarshal(data, &top))
	rule, key := top.Definitions["rule"], top.Definitions["key"]
	for _, c := range [][2][]string{
		{names(top.Properties), topFields},
		{names(rule.Properties), ruleFields},
		{names(top.Definitions["plan"].Properties), limitFields},
		{top.Definitions["strategy"].Enum, limits.Names()},
		{top.Properties["headers"].Enum, names(headerStyles)},
		{rule.Properties["on_store_error"].Enum, names(failureModes)},
		{key.AnyOf[0].Enum, names(plainKeys)},
		{names(key.AnyOf[3].Properties), slices.Concat(keyOperators, names(namedKeys))},
	} {
		if got, want := slices.Sorted(slices.Values(c[0])), slices.Sorted(slices.Values(c[1])); !slices.Equal(got, want) {
			t.Errorf("the schema has %v, and the reader %v", got, want)
		}
	}
}

func names[T any](m map[string]T) []string { return slices.Collect(maps.Keys(m)) }

func TestSchemaAgreesWithTheReader(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("schema.json")
	check(t, err)
	expect := func(valid bool, text string) {
		t.Helper()
		var document any
		check(t, yaml.Load([]byte(text), &document))
		_, readErr := read(text)
		if schemaErr := schema.Validate(document); (schemaErr == nil) != valid || (readErr == nil) != valid {
			t.Errorf("%s\nthe schema says: %v\nthe reader says: %v", text, schemaErr, readErr)
		}
	}
	sample, err := os.ReadFile("../../examples/policy/limits.yaml")
	check(t, err)
	manual, err := os.ReadFile("../../docs/policy.md")
	check(t, err)
	valid := []string{everything(t), string(sample), "rules: []\nallow:\n", "rules: []\nproxy_hops: 1\nclient_ip_header: Forwarded", oneRule("limit: 1/s", "key: [network, {network: [16, 32]}]"), oneRule("limit: 0", "key: {header: X-Key}", "wait: 0")}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		valid = append(valid, block[1])
	}
	for _, text := range valid {
		expect(true, text)
	}

	for _, text := range []string{"deny: []", "rules: {}", "rules: [{limit: 1/s}]", "rules: []\nother: 1", "rules: []\nipv6_prefix: 129", oneRule("limit: many")} {
		expect(false, text)
	}
	for field := range strings.SplitSeq("limt: 1|warn_at: 80|warn_at: 120%|start_day: 32|key: {shown_as: org}|strategy: gcra|key: usr|key: {network: 24}|key: {network: [48, 24]}|key: {network: [24, 0]}|key: {network: [24, 48, 64]}|key: 'network:24'|key: []|key: 'header:'|ban: 60|ban_max: 1h|status: 200|refund: 600|"+
		"routes: []|routes: api|shadow: 3|header: a b|plans: {pro: {brust: 1}}|on_store_error: retry", "|") {
		expect(false, oneRule("limit: 1/s", field))
	}
}
