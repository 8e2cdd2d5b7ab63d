package accesslog

import (
	"bytes"
	"strings"
)

// w3c is what the directives of a W3C extended log have said.
type w3c struct {
	columns []*fieldTree // nil for one that is not wanted
	date    []byte
}

// IIS and CloudFront each have their way to keep spaces out of a header.
var w3cSpaces = strings.NewReplacer(",+", ", ", ";+", "; ", "%20", " ", `\x20`, " ")

// readW3C reads a directive, or a row by the last #Fields directive.
func readW3C(p *parser, line []byte) Flaw {
	if line[0] == '#' {
		return readDirective(p, line)
	}
	if p.w3c.columns == nil {
		return otherOutput
	}
	p.inner = nil // nothing marks where a private column starts
	f, separator := p.fields, []byte(" ")
	if bytes.IndexByte(line, '\t') >= 0 {
		separator = []byte("\t")
	}
	clear(f.found)
	for _, column := range p.w3c.columns {
		if len(line) == 0 {
			return badColumns
		}
		var value []byte
		if line[0] == '"' && separator[0] == ' ' {
			value, line, _ = cutQuoted(line)
		} else {
			value, line, _ = bytes.Cut(line, separator)
		}
		if line = bytes.TrimLeft(line, " "); column != nil {
			f.offer(column, value)
		}
	}
	if len(line) > 0 {
		return badColumns
	}
	if !f.has(dateField) {
		f.found[dateField].text = p.w3c.date
	}
	flaw := setFromFields(p)
	for i, value := range p.extras {
		if bytes.ContainsAny(value, `+%\`) {
			p.extras[i] = []byte(w3cSpaces.Replace(string(value)))
		}
	}
	return flaw
}

func readDirective(p *parser, line []byte) Flaw {
	name, rest, _ := bytes.Cut(line[1:], []byte(":"))
	switch string(bytes.ToLower(name)) {
	case "fields":
		p.w3c.columns = nil
		for column := range bytes.FieldsSeq(rest) {
			p.w3c.columns = append(p.w3c.columns, p.fields.tree.find(column))
		}
	case "date":
		date, _ := cutField(rest)
		p.w3c.date = bytes.Clone(date)
	case "software", "version", "start-date", "end-date", "remark":
	default:
		return otherOutput
	}
	return nothing
}
