package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/sluice/sluice/cmd/sluice/internal/replay"
)

//go:embed report.html
var htmlSource string

var htmlTemplate = template.Must(template.New("report").Funcs(funcs).Funcs(template.FuncMap{"height": height}).Parse(htmlSource))

// HTML writes the result as a page that has no script and loads nothing.
func HTML(w io.Writer, result *replay.Result) error {
	return htmlTemplate.Execute(w, struct {
		*replay.Result
		Plot plot
	}{result, newPlot(&result.Timeline)})
}

// A plot is a timeline as stacked bars. Its lengths are percentages of the
// plot's width or height, so that it fits any screen and its text keeps its size.
type plot struct {
	Step   string // as in "5 minutes"
	Bars   []bar
	Counts []countTick
	Times  []timeTick
}

type bar struct {
	replay.Step
	Start                        time.Time
	AllowedHeight, RefusedHeight string
}

type countTick struct {
	At    string
	Count int64
}

type timeTick struct{ At, Label string }

func percent(part, whole int64) string {
	return fmt.Sprintf("%.2f%%", 100*float64(part)/float64(whole))
}

// height is that of a candidate's bar. Its scale is the greatest share that any candidate refuses.
func height(f *replay.Figures, part, whole int64) string {
	var most float64
	for _, c := range f.Candidates {
		most = max(most, float64(c.ClientsRefused)/float64(f.OwnClients), float64(c.Refused)/float64(f.OwnMatched))
	}
	if part == 0 {
		return "0"
	}
	return fmt.Sprintf("%.2f%%", 100*float64(part)/float64(whole)/most)
}

func newPlot(t *replay.Timeline) plot {
	p := plot{Step: lengthInWords(t.Length)}
	var tallest int64 = 1
	for _, step := range t.Steps {
		tallest = max(tallest, step.Allowed+step.Refused)
	}
	unit := roundUnit(tallest)
	top := (tallest + unit - 1) / unit * unit
	for n := int64(0); n <= top; n += unit {
		p.Counts = append(p.Counts, countTick{percent(n, top), n})
	}

	layout := "2 Jan 15:04"
	if t.Length < time.Minute {
		layout = time.TimeOnly
	} else if t.Length >= 24*time.Hour {
		layout = "2 Jan 2006"
	}
	every := stepsPerLabel(len(t.Steps))
	for i, step := range t.Steps {
		start := t.Start(i)
		p.Bars = append(p.Bars, bar{step, start, percent(step.Allowed, top), percent(step.Refused, top)})
		if t.Number(i)%every == 0 {
			p.Times = append(p.Times, timeTick{percent(int64(i), int64(len(t.Steps))), start.Format(layout)})
		}
	}
	return p
}

// roundUnit returns 1, 2 or 5 times a power of ten, of which five reach n.
func roundUnit(n int64) int64 {
	power := int64(math.Pow10(max(len(fmt.Sprint(n))-2, 0)))
	for _, factor := range []int64{1, 2, 5, 10} {
		if 5*factor*power >= n {
			return factor * power
		}
	}
	return 20 * power
}

// stepsPerLabel spaces up to nine labels, at numbers that suit a clock.
func stepsPerLabel(steps int) int64 {
	for _, every := range []int{1, 2, 6, 12} {
		if steps <= 9*every {
			return int64(every)
		}
	}
	return 24
}

func lengthInWords(d time.Duration) string {
	unit, name := time.Second, "second"
	switch {
	case d >= 24*time.Hour:
		unit, name = 24*time.Hour, "day"
	case d >= time.Hour:
		unit, name = time.Hour, "hour"
	case d >= time.Minute:
		unit, name = time.Minute, "minute"
	}
	if d == unit {
		return name
	}
	return english.Plural(int(d/unit), name, "")
}
