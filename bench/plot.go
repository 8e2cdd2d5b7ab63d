package main

import (
	"bytes"
	"errors"
	"image/color"
	"math"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A chart has a bar for each contestant in one case.
type chart struct {
	title, unit string
	field       []*contestant
	value       column
}

func (r *report) chart(title, unit string, field []*contestant, value column) {
	field = slices.DeleteFunc(slices.Clone(field), func(c *contestant) bool { return math.IsNaN(value(c)) })
	if len(field) > 0 {
		slices.Reverse(field) // the first goes on top
		r.charts = append(r.charts, chart{title, unit, field, value})
	}
}

var (
	ourColor  = color.RGBA{R: 0x1f, G: 0x6f, B: 0xeb, A: 0xff}
	peerColor = color.Gray{Y: 0xb0}
)

func init() {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
}

func (c chart) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text = c.title, c.unit
	p.X.Label.TextStyle.Font.Size = 10
	var names []string
	var ends plotter.XYLabels
	for i, who := range c.field {
		value := c.value(who)
		bar, err := plotter.NewBarChart(plotter.Values{value}, 12)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(i), 0, peerColor
		if who.ours {
			bar.Color = ourColor
		}
		p.Add(bar)
		names = append(names, who.name)
		ends.XYs = append(ends.XYs, plotter.XY{X: value, Y: float64(i)})
		ends.Labels = append(ends.Labels, humanize.Comma(int64(math.Round(value))))
	}
	labels, err := plotter.NewLabels(ends)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 3, Y: -3}
	p.Add(labels)
	p.NominalY(names...)
	p.Y.Min, p.Y.Max = -0.5, float64(len(names))-0.5
	return p, nil
}

// writePlot draws the charts in columns of three, which is what a section has.
func writePlot(file string, charts []chart) error {
	if len(charts) == 0 {
		return errors.New("-svg: nothing was measured")
	}
	tiles := draw.Tiles{Rows: 3, Cols: (len(charts) + 2) / 3, PadX: 24, PadY: 18, PadLeft: 8, PadRight: 16, PadTop: 8, PadBottom: 8}
	svg := vgsvg.New(vg.Length(tiles.Cols)*380, vg.Length(tiles.Rows)*220)
	page := draw.New(svg)
	page.SetColor(color.White) // so that it reads on a dark page too
	page.Fill(page.Path())
	for i, c := range charts {
		p, err := c.plot()
		if err != nil {
			return err
		}
		p.Draw(tiles.At(page, i/tiles.Rows, i%tiles.Rows))
	}
	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Few readers have the font that measured the text. These two have its widths.
	return os.WriteFile(file, bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Arial,Helvetica,sans-serif")), 0o644)
}
