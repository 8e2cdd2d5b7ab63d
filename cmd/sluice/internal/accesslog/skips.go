package accesslog

import (
	"bytes"
	"slices"
	"strings"
)

const (
	samplesPerFlaw = 3
	maxExcerpt     = 100
)

// Skips counts and samples the lines that are skipped, by their flaw. Blank
// lines do not count.
type Skips []Skip

// A Skip is the lines that have one flaw.
type Skip struct {
	Reason  Flaw     `json:"reason"`
	Lines   int64    `json:"lines"`
	Samples []Sample `json:"samples"`
}

// A Sample is one of the first lines with a flaw.
type Sample struct {
	Log  string `json:"log"`
	Line int    `json:"line"`
	// Text is the line's start. It may hold any character.
	Text string `json:"text,omitempty"`
}

// Lines returns how many lines have been skipped.
func (s Skips) Lines() (n int64) {
	for _, skip := range s {
		n += skip.Lines
	}
	return n
}

func (s *Skips) add(log string, number int, flaw Flaw, line []byte) {
	i := slices.IndexFunc(*s, func(skip Skip) bool { return skip.Reason == flaw })
	if i < 0 {
		i, *s = len(*s), append(*s, Skip{Reason: flaw})
	}
	skip := &(*s)[i]
	if skip.Lines++; len(skip.Samples) < samplesPerFlaw {
		skip.Samples = append(skip.Samples, Sample{log, number, excerpt(line)})
	}
}

// excerpt returns the start of a line, up to where a value from a query, a
// header, a cookie or a body could begin, since a report must not show those.
func excerpt(line []byte) string {
	if bytes.HasPrefix(line, []byte("{")) {
		return ""
	}
	end, quotes := min(len(line), maxExcerpt), 0
	for i, c := range line[:end] {
		if c == '"' {
			quotes++
		}
		if quotes == 2 || c == '?' || c == '=' || c == '{' || bytes.HasPrefix(line[i:], []byte(": ")) {
			end = i + 1
			break
		}
	}
	text := strings.ToValidUTF8(string(line[:end]), "\ufffd")
	if end < len(line) {
		text += "…"
	}
	return text
}
