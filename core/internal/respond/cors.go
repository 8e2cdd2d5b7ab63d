package respond

import (
	"net/http"
	"slices"
	"strings"
)

const exposeHeaders = "Access-Control-Expose-Headers"

// expose lets a script on another origin read Retry-After and the rate limit headers, if the script
// may read the response at all.
func expose(h http.Header) {
	if len(h["Access-Control-Allow-Origin"]) == 0 {
		return
	}
	var names []string
	for name := range h {
		if name == "Retry-After" || name == ietfLimit || name == ietfPolicy {
			names = append(names, name)
		} else if prefix, ok := strings.CutSuffix(name, "-Remaining"); ok && h[prefix+"-Limit"] != nil && h[prefix+"-Reset"] != nil {
			names = append(names, prefix+"-Limit", name, prefix+"-Reset")
		}
	}
	exposed := map[string]bool{}
	for name := range strings.SplitSeq(strings.Join(h[exposeHeaders], ","), ",") {
		exposed[http.CanonicalHeaderKey(strings.TrimSpace(name))] = true
	}
	names = slices.DeleteFunc(names, func(name string) bool { return exposed[name] })
	slices.Sort(names)
	extend(h, exposeHeaders, names)
}

// extend keeps a list on one header line, since many clients read only the first line.
func extend(h http.Header, name string, items []string) {
	if len(items) > 0 {
		h[name] = []string{strings.Join(slices.Concat(h[name], items), ", ")}
	}
}
