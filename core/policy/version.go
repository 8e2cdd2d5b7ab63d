package policy

import (
	"bytes"
	"regexp"

	"github.com/sluice/sluice/core"
)

// A version is a policy that has been put in force. The next policy is compared with it, since the
// start of a policy is often a valid policy with fewer rules.
type version struct {
	data     []byte
	settings core.Config
	rules    []Summary
	nodes    int
}

// endMarker matches YAML's end of a document. It allows for the zero bytes of UTF-16.
var endMarker = regexp.MustCompile(`[\r\n]\x00?(\.\x00?){3}(\s|$)`)

// checkSuccessor notes in d any reason why d cannot follow v.
func (v *version) checkSuccessor(d *draft, data []byte) {
	if d.top == nil {
		return
	}
	lastLine := 1 + bytes.Count(bytes.TrimSpace(data), []byte("\n"))
	switch {
	case endMarker.Match(v.data) && !endMarker.Match(data):
		d.errorAt(lastLine, `the file looks half-written: it lacks the last line "..." of the policy in force; end it with that line`)
	case v.isCutInLine(data):
		d.errorAt(lastLine, "the file looks half-written: it is the policy in force, up to the middle of this line; finish it, or end the line")
	}
	if d.count == 0 {
		d.checkSettings(v.settings)
	}
}

// isCutInLine reports whether data is the start of v, and stops in the middle of one of v's lines.
// Such a cut turns a burst of 200 into 20, or drops a pattern's "*".
func (v *version) isCutInLine(data []byte) bool {
	rest, isStart := bytes.CutPrefix(v.data, data)
	rest, _, ends := bytes.Cut(rest, []byte("\n"))
	return isStart && ends && len(bytes.TrimSpace(rest)) > 0 && !endsLine(data)
}

// missingFrom returns the names of v's rules that d lacks.
func (v *version) missingFrom(d *draft) (names []string) {
	kept := map[string]bool{}
	for _, rule := range d.Policy.Rules {
		kept[rule.Name] = true
	}
	for _, rule := range v.rules {
		if !kept[rule.Name] {
			names = append(names, rule.Name)
			kept[rule.Name] = true
		}
	}
	return names
}

// mayBeUnfinished reports whether d could be the start of a file that is still being written. Such a
// draft says less than v or stops inside a line, and has no end marker.
func (v *version) mayBeUnfinished(d *draft, data []byte) bool {
	less := d.nodes < v.nodes || len(v.missingFrom(d)) > 0
	return (less || endsLine(v.data) && !endsLine(data)) && !endMarker.Match(data)
}

func endsLine(data []byte) bool { return bytes.HasSuffix(data, []byte("\n")) }
