// Genlog writes the sample access log: half an hour of made-up traffic in the
// combined format, the same every time. To write it again:
//
//	go run ./examples/policy/genlog > examples/policy/access.log
package main

import (
	"cmp"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

func main() {
	if _, err := os.Stdout.WriteString(generate()); err != nil {
		log.Fatal(err)
	}
}

var start = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)

// A line has its request's start as its time, and is written at its end, as by Apache.
type line struct {
	written time.Duration
	text    string
}

type site struct {
	*rand.Rand
	lines []line
}

type client struct {
	*site
	ip, user, agent string
	now             time.Duration
}

func (s *site) upTo(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

// request logs a request that takes up to took, and then pauses for up to pause.
func (c *client) request(request string, status int, took, pause time.Duration) {
	c.lines = append(c.lines, line{c.now + c.upTo(took), fmt.Sprintf("%s - %s [%s] %q %d %d \"-\" %q\n",
		c.ip, cmp.Or(c.user, "-"), start.Add(c.now).Format("02/Jan/2006:15:04:05 -0700"), request, status, 200+c.IntN(4000), c.agent)})
	c.now += c.upTo(pause)
}

func (c *client) browse() {
	if c.user != "" {
		if c.IntN(4) == 0 {
			c.request("POST /login HTTP/1.1", http.StatusUnauthorized, time.Second, 20*time.Second)
		}
		c.request("POST /login HTTP/1.1", http.StatusOK, time.Second, 5*time.Second)
	}
	for range 1 + c.IntN(8) {
		switch c.IntN(10) {
		case 0:
			c.request("GET /files/guide.pdf HTTP/1.1", http.StatusOK, 40*time.Second, time.Minute)
		case 1, 2:
			c.request("GET /api/search?q=valve HTTP/1.1", http.StatusOK, time.Second, 20*time.Second)
		default:
			c.request(fmt.Sprintf("GET /api/items/%d HTTP/1.1", c.IntN(500)), http.StatusOK, time.Second, 20*time.Second)
		}
	}
}

func generate() string {
	s := &site{Rand: rand.New(rand.NewPCG(1, 2))}
	for i := range 120 {
		c := client{site: s, ip: fmt.Sprint("203.0.113.", 1+i), agent: "Mozilla/5.0", now: s.upTo(28 * time.Minute)}
		if i%3 == 0 {
			c.user = fmt.Sprint("user", i)
		}
		c.browse()
	}
	scraper := client{s, "198.51.100.23", "", "python-requests/2.32", 8 * time.Minute}
	for i := range 300 {
		scraper.request(fmt.Sprintf("GET /api/items/%d HTTP/1.1", i), http.StatusOK, time.Second, 500*time.Millisecond)
	}
	guesser := client{s, "198.51.100.66", "", "curl/8.5.0", 19 * time.Minute}
	for range 60 {
		guesser.request("POST /login HTTP/1.1", http.StatusUnauthorized, time.Second, 6*time.Second)
	}
	monitor := client{s, "192.0.2.10", "", "monitor/1.0", 0}
	for ; monitor.now < 30*time.Minute; monitor.now += time.Minute {
		monitor.request("GET /api/health HTTP/1.1", http.StatusOK, time.Second, time.Millisecond)
	}
	idle := client{s, "198.51.100.99", "", "-", 14 * time.Minute} // it connects, and sends nothing
	idle.request("-", http.StatusRequestTimeout, time.Second, time.Second)

	slices.SortStableFunc(s.lines, func(a, b line) int { return cmp.Compare(a.written, b.written) })
	var b strings.Builder
	for _, l := range s.lines {
		b.WriteString(l.text)
	}
	return b.String()
}
