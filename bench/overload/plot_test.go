package overload

import (
	"bytes"
	"flag"
	"image/color"
	"os"
	"testing"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

var svgFile = flag.String("svg", "", "draw goodput against load in this `file`")

func TestPlot(t *testing.T) {
	if *svgFile == "" {
		t.Skip("-svg names no file")
	}
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Title.Text = "Goodput against load: 100 workers of 600 ms, third minute"
	p.X.Label.Text, p.Y.Label.Text = "Load, as a multiple of capacity", "Answered in time, % of capacity"
	p.X.Scale, p.Y.Min, p.Y.Max = plot.LogScale{}, 0, 140
	p.X.Tick.Marker = plot.ConstantTicks{{Value: 0.25, Label: "0.25"}, {Value: 0.5, Label: "0.5"}, {Value: 1, Label: "1"}, {Value: 2, Label: "2"}, {Value: 5, Label: "5"}, {Value: 10, Label: "10"}}
	p.Y.Tick.Marker = plot.ConstantTicks{{Value: 0, Label: "0"}, {Value: 50, Label: "50"}, {Value: 100, Label: "100"}}
	p.Legend.Top, p.Legend.Left = true, true
	p.Add(plotter.NewGrid())
	for i, who := range contestants {
		var points plotter.XYs
		for _, load := range []float64{0.25, 0.5, 0.75, 0.95, 1.2, 2, 5, 10} {
			points = append(points, plotter.XY{X: load, Y: surge(load, 3*minute, 100, 600*ms).simulate(t, who, minute).goodput})
		}
		t.Log(who.name, points)
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			t.Fatal(err)
		}
		line.Color, line.Width = plotutil.Color(i+2), 1.5
		if i == 0 {
			line.Color, line.Width = color.RGBA{R: 0x1f, G: 0x6f, B: 0xeb, A: 0xff}, 3
		}
		marks.Color, marks.Shape = line.Color, plotutil.Shape(i)
		p.Add(line, marks)
		p.Legend.Add(who.name, line, marks)
	}
	svg := vgsvg.New(560, 340)
	page := draw.New(svg)
	page.SetColor(color.White) // so that it reads on a dark page too
	page.Fill(page.Path())
	const margin vg.Length = 10
	p.Draw(draw.Crop(page, margin, -margin, margin, -margin))
	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(*svgFile, bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Arial,Helvetica,sans-serif")), 0o644); err != nil {
		t.Fatal(err)
	}
}
