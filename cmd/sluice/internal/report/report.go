// Package report writes a replay's result: as text for a terminal, as JSON, or
// as one HTML page. In each, text from a log stays text.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/cmd/sluice/internal/replay"
)

// JSON writes the result for programs.
func JSON(w io.Writer, result *replay.Result) error {
	data, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	// encoding/json escapes only the first 32 control characters, and this may go to a terminal.
	var b strings.Builder
	for _, r := range string(data) + "\n" {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	_, err = io.WriteString(w, b.String())
	return err
}

// Printable returns s with Go's escapes for whatever could move a cursor, turn
// text round or not be seen.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// funcs are the functions of both templates.
var funcs = map[string]any{
	"text":     func(v any) string { return Printable(fmt.Sprint(v)) },
	"count":    humanize.Comma,
	"share":    share,
	"moment":   moment,
	"pad":      func(width int, s string) string { return fmt.Sprintf("%*s", width, s) },
	"allowed":  func(r *replay.Result) int64 { return r.Requests - r.Refused },
	"lines":    func(s string) []string { return strings.Split(s, "\n") },
	"terms":    terms,
	"role":     role,
	"more":     more,
	"habits":   habits,
	"unlisted": func(f *replay.Figures) string { return more(f.OutlierCount, len(f.Outliers)+len(f.JustOver)) },
}

// terms is a suggestion in short, as in "90/1m, burst 15".
func terms(s replay.Suggestion) string {
	fields, _, _ := strings.Cut(s.YAML, " #")
	return strings.NewReplacer("limit: ", "", "strategy: ", "", "\n", ", ", ":", "").Replace(fields)
}

// habits is what an outlier mostly does, as in "/login 401 curl/8".
func habits(o replay.Outlier) string {
	words := []string{o.Path, "", o.Agent}
	if o.Status != 0 {
		words[1] = strconv.Itoa(o.Status)
	}
	return Printable(strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " "))
}

func role(c replay.Candidate) string {
	switch {
	case c.Current && c.Suggested:
		return "now, suggested"
	case c.Current:
		return "now"
	case c.Suggested:
		return "suggested"
	}
	return ""
}

// more says how many clients a list leaves out, if any.
func more(total int64, listed int) string {
	if left := total - int64(listed); left > 0 {
		return humanize.Comma(left) + " more; raise --top to list them"
	}
	return ""
}

// share is a percentage that rounds neither some to none nor most to all.
func share(part, whole int64) string {
	switch percent := 100 * float64(part) / float64(whole); {
	case part == 0:
		return "0%"
	case part == whole:
		return "100%"
	case percent < 0.1:
		return "<0.1%"
	case percent > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.1f%%", percent)
	}
}

func moment(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }
