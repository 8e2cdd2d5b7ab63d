package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// A report prints each section's tables as they come, and keeps the targets and
// the charts for the end.
type report struct {
	out     io.Writer
	targets [][]string
	missed  int
	charts  []chart
}

// A column gives a figure for each contestant, or NaN.
type column func(*contestant) float64

func (r results) column(m metric) column {
	return func(c *contestant) float64 { return r.get(c, m) }
}

// A table has a heading, and then a row for each contestant.
type table struct {
	field []*contestant
	rows  [][]string
}

func newTable(corner string, field []*contestant) *table {
	t := &table{field: field, rows: [][]string{{corner}}}
	for _, c := range field {
		t.rows = append(t.rows, []string{c.name})
	}
	return t
}

func (t *table) add(heading string, decimals int, value column) {
	t.rows[0] = append(t.rows[0], heading)
	for i, c := range t.field {
		t.rows[i+1] = append(t.rows[i+1], cell(value(c), decimals))
	}
}

// cell returns a figure as a table shows it.
func cell(v float64, decimals int) string {
	if math.IsNaN(v) {
		return "–"
	}
	return humanize.FormatFloat("#,###."+strings.Repeat("#", decimals), v)
}

func (r *report) print(title, method string, tables ...*table) {
	fmt.Fprintf(r.out, "\n## %s\n\n%s\n", title, method)
	for _, t := range tables {
		r.markdown(t.rows, "--:")
	}
}

func (r *report) markdown(rows [][]string, alignment string) {
	fmt.Fprintln(r.out)
	for i, row := range rows {
		fmt.Fprintf(r.out, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(r.out, "|---|%s\n", strings.Repeat(alignment+"|", len(row)-1))
		}
	}
}

// A goal is a bound on a figure, and perhaps a further one to aim for.
type goal struct {
	bound, hope float64
	unit        string
	floor       bool // more is better
}

func atLeast(bound float64, unit string) goal { return goal{bound: bound, unit: unit, floor: true} }
func atMost(bound float64, unit string) goal  { return goal{bound: bound, unit: unit} }

func (g goal) aim(hope float64) goal {
	g.hope = hope
	return g
}

func (g goal) String() string {
	text := "at most"
	if g.floor {
		text = "at least"
	}
	if text += fmt.Sprintf(" %g%s", g.bound, g.unit); g.hope != 0 {
		text += fmt.Sprintf("; aim for %g", g.hope)
	}
	return text
}

func (g goal) reaches(value, bound float64) bool {
	return g.floor && value >= bound || !g.floor && value <= bound
}

// target judges one of c's figures, unless -only has kept it from being measured.
func (r *report) target(work string, c *contestant, value float64, g goal) {
	verdict := "met"
	switch {
	case math.IsNaN(value):
		return
	case !g.reaches(value, g.bound):
		verdict = "**missed**"
		r.missed++
	case g.hope != 0 && g.reaches(value, g.hope):
		verdict = "met, and the aim"
	}
	r.targets = append(r.targets, []string{work, c.name, g.String(), fmt.Sprintf("%.2f%s", value, g.unit), verdict})
}

func (r *report) printTargets() {
	if len(r.targets) > 0 {
		r.print("Targets", fmt.Sprintf("%d of %d are met. Time added is set against the fastest peer that sets headers.",
			len(r.targets)-r.missed, len(r.targets)))
		r.markdown(slices.Insert(r.targets, 0, []string{"Work", "Limiter", "Target", "Measured", "Result"}), "---")
	}
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
