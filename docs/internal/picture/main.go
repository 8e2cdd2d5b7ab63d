// Picture draws docs/images/strategies.svg from real decisions. Run it from the
// root of the repository.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store/memstore"
)

const (
	window           = 10 * time.Second
	left, rowHeight  = 190, 46
	perSecond, width = 17.0, 900
	allowedColour    = "#1a7f37"
	refusedColour    = "#cf222e"
)

// arrivals is one request, a burst around the end of its window, and then a
// steady stream at twice the limit. Times are in seconds.
var arrivals = []float64{
	2, 9, 9.6, 10.2, 10.8, 11.4, 12, 12.6, 13.2, 13.8, 14.4, 15,
	25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38,
}

var rows = []struct {
	name  string
	limit core.Limit
}{
	{"Traffic", core.Unlimited()},
	{"SlidingWindow", core.SlidingWindow(5, window)},
	{"TokenBucket", core.TokenBucket(5, window)},
	{"FixedWindow", core.FixedWindow(5, window)},
	{"LeakyBucket, Queue(2)", core.LeakyBucket(5, window).Queue(2)},
	{"Cooldown(2s)", core.Cooldown(2 * time.Second)},
}

func main() {
	svg, err := draw()
	if err == nil {
		err = os.WriteFile("docs/images/strategies.svg", []byte(svg), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func draw() (string, error) {
	var b strings.Builder
	bottom := 50 + rowHeight*len(rows)
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="14">`+"\n", width, bottom+30)
	fmt.Fprintf(&b, `<rect width="100%%" height="100%%" fill="#fff"/><text x="12" y="26">5 requests per 10 s: <tspan fill="%s">● allowed</tspan>, `+
		`<tspan fill="%s">× refused</tspan>. A slanted line is a delay.</text>`+"\n", allowedColour, refusedColour)
	for second := 0; second <= 40; second += 10 {
		fmt.Fprintf(&b, `<path d="M%.0f 44V%d" stroke="#d0d7de"/><text x="%.0[1]f" y="%[3]d" text-anchor="middle" fill="#57606a">%[4]d s</text>`+"\n",
			x(float64(second)), bottom, bottom+18, second)
	}
	for i, row := range rows {
		y := 76 + rowHeight*i
		fmt.Fprintf(&b, `<text x="12" y="%d">%s</text>`+"\n", y+5, row.name)
		if err := drawRow(&b, row.limit, y); err != nil {
			return "", err
		}
	}
	return b.String() + "</svg>\n", nil
}

func x(seconds float64) float64 { return left + perSecond*seconds }

func drawRow(b *strings.Builder, limit core.Limit, y int) error {
	var at, delay float64
	limiter, err := core.New(core.Config{
		Store:  memstore.New(memstore.Config{Now: func() time.Time { return time.UnixMilli(int64(at * 1000)) }}),
		Sleep:  func(_ context.Context, d time.Duration) { delay = d.Seconds() },
		Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	gate, err := limiter.Gate(core.Rule{Name: "picture", Limit: limit, Key: core.Global()})
	if err != nil {
		return err
	}
	colour := allowedColour
	if limit == core.Unlimited() {
		colour = "#57606a"
	}
	for _, at = range arrivals {
		delay = 0
		pass, err := gate.Enter(context.Background(), nil)
		if err != nil {
			return err
		}
		if !pass.Allowed {
			fmt.Fprintf(b, `<path d="M%.1f %dl7 7m0-7l-7 7" stroke="%s" stroke-width="1.6"/>`+"\n", x(at)-3.5, y+8, refusedColour)
			continue
		}
		if delay > 0 {
			fmt.Fprintf(b, `<path d="M%.1f %dL%.1f %d" stroke="%s"/>`, x(at), y-20, x(at+delay), y, colour)
		}
		fmt.Fprintf(b, `<circle cx="%.1f" cy="%d" r="4.5" fill="%s"/>`+"\n", x(at+delay), y, colour)
	}
	return nil
}
