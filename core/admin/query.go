package admin

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/internal/keypart"
)

const maxQueryBytes = 64 << 10

// A query names what to act on: a key under a rule, a whole rule, or a denial. It travels
// in a body, never in a URL, since a part may be a secret and proxies log URLs.
type query struct {
	Rule string `json:"rule,omitempty"`
	// Key gives the parts by their names in [core.Key.Parts]. If Digest is set, Digest is the whole
	// key and Key only helps to choose the limit.
	Key    map[string]string `json:"key,omitempty"`
	Digest string            `json:"digest,omitempty"`
	Plan   string            `json:"plan,omitempty"`
	// RuleLimit is the limit that LimitFor has given the key's real requests.
	RuleLimit string `json:"rule_limit,omitempty"`
	// Everyone is given in place of a key.
	Everyone bool `json:"everyone,omitempty"`
	// Entry names a denial, and is given in place of a rule.
	Entry string `json:"entry,omitempty"`

	Limit    string `json:"limit,omitempty"`
	Duration string `json:"duration,omitempty"`
	Confirm  bool   `json:"confirm,omitempty"`

	// network is set if Key gives the IP as a network.
	network netip.Prefix
	// length is Duration, parsed by check.
	length time.Duration
}

func readQuery(w http.ResponseWriter, r *http.Request) (*query, *problem) {
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxQueryBytes))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, problemf(http.StatusRequestEntityTooLarge, "the body is over %d bytes", maxQueryBytes)
	}
	var q query
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	err = cmp.Or(err, decoder.Decode(&q))
	if err == nil {
		if _, end := decoder.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("more follows the object")
		}
	}
	if err != nil {
		return nil, problemf(http.StatusBadRequest, `the body must be JSON such as {"rule": "api", "key": {"ip": "192.0.2.1"}}: %v`, err)
	}
	return &q, nil
}

// check refuses a field that action would ignore, and reads the duration.
func (q *query) check(action core.Action) (err error) {
	given := map[string]bool{
		"rule": q.Rule != "", "key": len(q.Key) > 0, "digest": q.Digest != "", "plan": q.Plan != "", "rule_limit": q.RuleLimit != "",
		"everyone": q.Everyone, "entry": q.Entry != "", "limit": q.Limit != "", "duration": q.Duration != "",
	}
	for _, field := range slices.Sorted(maps.Keys(given)) {
		if given[field] && !slices.Contains(posted[action], field) {
			return fmt.Errorf("%s has no %s; it takes %s", action, field, strings.Join(posted[action], ", "))
		}
	}
	if q.Duration == "" && action != core.ActionBan {
		return nil
	}
	// The limiter would take a length of 0 to mean no end.
	q.length, err = time.ParseDuration(q.Duration)
	if err != nil || q.length == 0 {
		return fmt.Errorf(`%s needs a duration such as "15m" or "24h", not %.64q`, action, q.Duration)
	}
	return nil
}

// limitText returns limit as text for a query, or "" if limit is zero or its text could not be read
// back.
func limitText(limit core.Limit) string {
	text, _ := limit.MarshalText()
	return string(text)
}

func parseDigest(text string) (core.KeyDigest, error) {
	var digest core.KeyDigest
	data, err := hex.DecodeString(text)
	copy(digest[:], data)
	if err != nil || len(data) != len(digest) || digest == (core.KeyDigest{}) {
		return digest, errors.New("the digest must be 32 hexadecimal digits, from one of the API's lists")
	}
	return digest, nil
}

// describe names req's client without the store, in the way that a key with all the request's parts
// would be shown.
func describe(req *core.Request) string {
	if req.Digest != (core.KeyDigest{}) {
		return fmt.Sprintf("#%x", req.Digest[:8])
	}
	var key []byte
	if req.IP.IsValid() {
		key = keypart.AppendIP(key, req.IP, req.IP.BitLen())
	}
	parts := map[string]string{keypart.User: req.User, keypart.Event: req.Event, "connection": req.Connection}
	maps.Copy(parts, req.Parts)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if parts[name] != "" {
			key = keypart.Append(key, name, parts[name])
		}
	}
	return keypart.Label(key)
}

// blankRequest returns an empty HTTP request for a function such as Config.User, which may expect a
// request. Given the operator's own request, the function would read the operator's key.
func blankRequest() *http.Request {
	return &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}, Header: http.Header{}, Body: http.NoBody}
}

// request returns a request that has q's key under rule.
func (q *query) request(rule *core.Rule) (*core.Request, error) {
	req := &core.Request{HTTP: blankRequest(), Plan: q.Plan, Parts: map[string]string{}}

	parts := rule.Key.Parts()
	if q.Digest != "" {
		var err error
		req.Digest, err = parseDigest(q.Digest)
		if err != nil {
			return nil, err
		}
		parts = append(parts, "user")
	} else if _, known := rule.Plans[q.Plan]; q.Plan != "" && !known && rule.LimitFor == nil {
		return nil, fmt.Errorf("rule %q has no plan %q; its plans are %q", rule.Name, q.Plan, slices.Sorted(maps.Keys(rule.Plans)))
	}
	if len(parts) > 0 {
		parts = append(parts, "ip") // The IP stands in for any part that is missing.
	}

	for _, name := range slices.Sorted(maps.Keys(q.Key)) {
		i := slices.Index(parts, name)
		if i < 0 { // A header's name may be in any letter case.
			i = slices.IndexFunc(parts, func(part string) bool { return strings.EqualFold(part, name) })
		}
		// Ignoring the part would affect more clients than the operator means.
		if i < 0 {
			return nil, fmt.Errorf("rule %q counts by %s, which has no part %q", rule.Name, rule.Key, name)
		}
		if err := q.setPart(req, parts[i], q.Key[name]); err != nil {
			return nil, err
		}
	}
	return req, nil
}

// hasPart reports whether req gives the named part of a key.
func hasPart(req *core.Request, name string) bool {
	switch name {
	case "ip":
		return req.IP.IsValid()
	case "user":
		return req.User != ""
	case "event":
		return req.Event != ""
	case "connection":
		return req.Connection != ""
	}
	return req.Parts[name] != ""
}

func (q *query) setPart(req *core.Request, name, value string) (err error) {
	switch {
	case value == "":
	case name == "ip":
		req.IP, err = q.parseIP(strings.TrimSpace(value))
	case name == "user":
		req.User = value
	case name == "event":
		req.Event = value
	case name == "connection":
		req.Connection = value
	default:
		req.Parts[name] = value
	}
	return err
}

// parseIP takes an address, or a network as a log line shows one.
func (q *query) parseIP(text string) (netip.Addr, error) {
	if network, err := netip.ParsePrefix(text); err == nil {
		q.network = network
		return network.Addr(), nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address; give one such as 192.0.2.1", text)
	}
	return addr, nil
}
