package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/keypart"
	"github.com/sluice/sluice/core/internal/limits"
)

// maxKeyNodes bounds the parts and operators of a key, and so the key's work for each request.
const maxKeyNodes = 64

// A key is a core.Key and its description.
type key struct {
	core.Key
	words string
}

var plainKeys = map[string]key{
	"ip":         {core.ByIP(), "IP"},
	"network":    networkKey(24, 48),
	"user":       {core.ByUser(), "user"},
	"route":      {core.ByRoute(), "route"},
	"event":      {core.ByEvent(), "event"},
	"connection": {core.ByConnection(), "connection"},
	"bearer":     {core.ByBearer(), "bearer token"},
	"body":       {core.ByBody(), "body"},
	"global":     {core.Global(), everyone},
}

const everyone = "everyone"

// namedKeys are written KIND:NAME. The program supplies the keys of kind func.
var namedKeys = map[string]struct {
	by    func(string) core.Key
	words string
}{
	"header": {core.ByHeader, "header"},
	"cookie": {core.ByCookie, "cookie"},
	"query":  {core.ByQuery, "query parameter"},
	"param":  {core.ByParam, "path parameter"},
	"form":   {core.ByForm, "form field"},
	"json":   {core.ByJSON, "JSON field"},
	"func":   {nil, "value of the function"},
}

var keyOperators = []string{"join", "first_of", "ignore_case", "shown_as", "network"}

// key reads a part, a list of keys to join, or a map with one operator.
func (r *ruleReader) key(n *yaml.Node) key {
	r.keyNodes++
	if r.keyNodes > maxKeyNodes {
		if r.keyNodes == maxKeyNodes+1 {
			r.errorf(n, "key: it has over %d parts; use fewer, or a function", maxKeyNodes)
		}
		return key{}
	}
	switch n.Kind {
	case yaml.SequenceNode:
		return r.combine(n, core.Join, " and ")
	case yaml.MappingNode:
		return r.keyOperator(n)
	}
	k, _ := scalar(r.reader, "key", n, func(text string) (key, error) { return r.keyPart(n, text) })
	return k
}

func (r *ruleReader) combine(n *yaml.Node, operator func(...core.Key) core.Key, separator string) key {
	parts := items(n)
	switch len(parts) {
	case 0:
		r.errorf(n, "key: the list is empty; name a key, such as ip, user or global")
		return key{}
	case 1:
		return r.key(parts[0])
	}
	var keys []core.Key
	var words []string
	for _, part := range parts {
		k := r.key(part)
		if strings.Contains(k.words, " and ") || strings.Contains(k.words, " or else ") {
			k.words = "(" + k.words + ")"
		}
		keys = append(keys, k.Key)
		words = append(words, k.words)
	}
	return key{operator(keys...), strings.Join(words, separator)}
}

func (r *ruleReader) keyOperator(n *yaml.Node) key {
	pairs := r.pairs(n, limits.Fold)
	if len(pairs) != 1 {
		r.errorf(n, "key: a map here has one field, such as first_of or ignore_case; to join keys, put them in a list")
		return key{}
	}
	p := pairs[0]
	switch _, named := namedKeys[p.name]; {
	case p.name == "join":
		return r.combine(p.value, core.Join, " and ")
	case p.name == "firstof":
		return r.combine(p.value, core.FirstOf, " or else ")
	case p.name == "ignorecase":
		k := r.key(p.value)
		return key{core.IgnoreCase(k.Key), k.words + " in any letter case"}
	case p.name == "shownas":
		return r.shownKey(p.value)
	case p.name == "network":
		return r.network(p.value)
	case named: // To YAML, "header: X-Key" with a space is a map.
		k, _ := scalar(r.reader, "key: "+p.name, p.value, func(name string) (key, error) { return r.keyPart(n, p.name+":"+name) })
		return k
	}
	r.errorf(p.key, "key: %s is unknown; %s", quote(p.key.Value),
		suggest(p.key.Value, slices.Concat(keyOperators, slices.Sorted(maps.Keys(namedKeys)))))
	return key{}
}

func networkKey(ipv4Bits, ipv6Bits int) key {
	return key{core.ByNetwork(ipv4Bits, ipv6Bits), fmt.Sprintf("network (IPv4 /%d, IPv6 /%d)", ipv4Bits, ipv6Bits)}
}

// network reads a network's two prefix lengths.
func (r *ruleReader) network(n *yaml.Node) key {
	lengths := items(n)
	if len(lengths) != 2 {
		r.errorf(n, "key: network takes a length for IPv4 and one for IPv6, as in {network: [24, 48]}")
		return key{}
	}
	before := r.count
	ipv4Bits, _ := scalar(r.reader, "key: network", lengths[0], parsePrefixLength)
	ipv6Bits, _ := scalar(r.reader, "key: network", lengths[1], parsePrefixLength)
	if r.count > before {
		return key{}
	}
	if err := keypart.CheckNetwork(ipv4Bits, ipv6Bits); err != nil {
		r.errorf(n, "key: %v", err)
		return key{}
	}
	return networkKey(ipv4Bits, ipv6Bits)
}

// shownKey reads a map from a name to the key that is shown under that name.
func (r *ruleReader) shownKey(n *yaml.Node) key {
	var pairs []pair
	if n.Kind == yaml.MappingNode {
		pairs = r.pairs(n, strings.TrimSpace)
	}
	if len(pairs) != 1 {
		r.errorf(n, `key: shown_as takes one name and its key, as in {shown_as: {org: "header:X-Org"}}`)
		return key{}
	}
	before := r.count
	k := r.key(pairs[0].value)
	if r.count > before {
		return key{}
	}
	return key{core.ShownAs(pairs[0].name, k.Key), k.words + " (shown as " + pairs[0].name + ")"}
}

func (r *ruleReader) keyPart(n *yaml.Node, text string) (key, error) {
	kind, name, hasName := strings.Cut(text, ":")
	kind = limits.Fold(kind)
	name = strings.TrimSpace(name)
	plain, isPlain := plainKeys[kind]
	named, isNamed := namedKeys[kind]
	switch {
	case kind == "network" && hasName:
		return key{}, errors.New("takes its lengths in a list; write {network: [24, 48]}")
	case isPlain && hasName:
		return key{}, fmt.Errorf("takes no name; write %s alone", kind)
	case isPlain:
		return plain, nil
	case isNamed && name == "":
		return key{}, fmt.Errorf("needs a name; write %s:NAME", kind)
	case isNamed && strings.Contains(name, ","), kind == "header" && strings.ContainsAny(name, " \t;:"):
		return key{}, fmt.Errorf("is not one name; to join keys, put them in a list: [%s:NAME, ip]", kind)
	case kind == "func":
		return key{r.namedKey(n, name), named.words + " " + name}, nil
	case isNamed:
		return key{named.by(name), named.words + " " + name}, nil
	}
	if _, supplied := r.config.Keys[text]; supplied {
		return key{}, fmt.Errorf("is one of the program's keys; write func:%s", text)
	}
	names := slices.Sorted(maps.Keys(plainKeys))
	for _, named := range slices.Sorted(maps.Keys(namedKeys)) {
		if nearest(kind, []string{named}) != "" && hasName {
			return key{}, fmt.Errorf("is unknown; did you mean %s?", quote(named+":"+name))
		}
		names = append(names, named+":NAME")
	}
	return key{}, fmt.Errorf("is unknown; %s", suggest(text, names))
}
