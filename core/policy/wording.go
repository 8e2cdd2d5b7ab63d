package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/sluice/sluice/core/internal/limits"
)

// nearest returns the name of which text is a likely misspelling, or "".
func nearest(text string, names []string) (best string) {
	text = limits.Fold(clip(text))
	length := utf8.RuneCountInString(text)
	least := 3 + length/8
	for _, name := range names {
		distance := levenshtein.ComputeDistance(text, limits.Fold(name))
		if length > 3 && strings.HasPrefix(limits.Fold(name), text) {
			distance = 1
		}
		if distance < least && distance < length {
			best = name
			least = distance
		}
	}
	return best
}

// suggest returns the fix for text, which is not one of names.
func suggest(text string, names []string) string {
	if name := nearest(text, names); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	return "use " + series(names, "or")
}

// usualNames maps other limiters' names for a field to Sluice's name.
var usualNames = map[string]string{
	"rate": "limit", "requests": "limit", "path": "routes", "paths": "routes", "by": "key",
	"algorithm": "strategy", "exclude": "except", "timezone": "zone", "dryrun": "shadow", "condition": "when",
	"allowlist": "allow", "whitelist": "allow", "denylist": "deny", "blacklist": "deny", "blocklist": "deny",
}

// suggestField is like suggest, for a field, which may also be in the wrong place.
func suggestField(text string, known []string) string {
	name := limits.Fold(text)
	is := func(field string) bool { return limits.Fold(field) == name }
	switch {
	case slices.Contains(known, usualNames[name]):
		return fmt.Sprintf("did you mean %q?", usualNames[name])
	case slices.Contains(known, "limit") && (name == "window" || name == "period" || name == "per"):
		return `write it in the limit, as in "limit: 100/1m"`
	case slices.ContainsFunc(ruleFields, is):
		return "it is a field of a rule, so check its indentation"
	case slices.ContainsFunc(topFields, is):
		return "it belongs at the top level, so check its indentation"
	}
	return suggest(text, known)
}

// series returns "a, b and c", with the given last word.
func series(words []string, last string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " " + last + " " + words[len(words)-1]
}

// clip shortens a text from the file for a message.
func clip(text string) string {
	const most = 160
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

func quote(text string) string { return strconv.Quote(clip(text)) }

// printable returns text with escapes in place of what a terminal would act on.
func printable(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsGraphic(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(c), "'"))
		}
	}
	return b.String()
}
