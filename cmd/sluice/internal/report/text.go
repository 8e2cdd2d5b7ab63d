package report

import (
	_ "embed"
	"io"
	"text/template"

	"github.com/sluice/sluice/cmd/sluice/internal/accesslog"
	"github.com/sluice/sluice/cmd/sluice/internal/replay"
)

//go:embed report.txt
var textSource string

var textTemplate = template.Must(template.New("report").Funcs(funcs).Parse(textSource))

// Text writes the result for a terminal.
func Text(w io.Writer, result *replay.Result) error { return textTemplate.Execute(w, result) }

// Skips writes the part of [Text] that is about skipped lines.
func Skips(w io.Writer, skips accesslog.Skips) error {
	return textTemplate.ExecuteTemplate(w, "skips", skips)
}
