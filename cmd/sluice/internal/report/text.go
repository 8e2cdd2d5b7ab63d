package report

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"text/template"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
)

//go:embed report.txt
var textSource string

var textTemplate = template.Must(template.New("report").Funcs(funcs).Funcs(template.FuncMap{"table": table}).Parse(textSource))

// Text writes the result for a terminal.
func Text(w io.Writer, result *replay.Result) error { return textTemplate.Execute(w, result) }

// table returns the lines of a rule's candidates, each with a bar for the share of requests that it refuses.
func table(f *replay.Figures) (lines []string) {
	const barWidth = 20
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "with a limit of\t\tclients refused\trequests refused\t")
	for _, c := range f.Candidates {
		fmt.Fprintf(w, "%s\t%s\t%s (%s)\t%s (%s)\t%s\n", terms(c.Suggestion), role(c),
			humanize.Comma(c.ClientsRefused), share(c.ClientsRefused, f.OwnClients), humanize.Comma(c.Refused), share(c.Refused, f.OwnMatched),
			strings.Repeat("#", int(min((barWidth*c.Refused+f.OwnMatched-1)/f.OwnMatched, barWidth))))
	}
	w.Flush()
	for line := range strings.Lines(b.String()) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// Skips writes the part of [Text] that is about skipped lines.
func Skips(w io.Writer, skips accesslog.Skips) error {
	return textTemplate.ExecuteTemplate(w, "skips", skips)
}
