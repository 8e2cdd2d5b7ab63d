package accesslog

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"
)

const commonLayout = "02/Jan/2006:15:04:05 -0700"

// The layouts take a fraction after the seconds too.
var (
	zonedLayouts = []string{
		time.RFC3339, "2/Jan/2006:15:04:05 Z0700", "2/Jan/2006:15:04:05 Z07:00", "2006-01-02T15:04:05Z0700",
		"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02 15:04:05 Z0700", "2006-01-02 15:04:05 Z07:00",
		"2006-01-02 15:04:05 UTC", time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
	}
	localLayouts = []string{"2006-01-02T15:04:05", time.DateTime, "2006/01/02 15:04:05", "2/Jan/2006:15:04:05"}
)

// A time outside these years is a mistake, such as a duration taken for a Unix time.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	latest   = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
)

// A clock reads times. It remembers the last hour that it read in the common
// layout, as most lines differ from the one before only in minutes and seconds.
type clock struct {
	zone      *time.Location
	hour      []byte
	hourStart int64
}

// parse returns the time in Unix microseconds.
func (c *clock) parse(text []byte) (int64, Flaw) {
	const minutes, zone = len("02/Jan/2006:15:"), len("02/Jan/2006:15:04:05")
	var intoHour int64
	common := len(text) == len(commonLayout) && text[2] == '/' && text[zone] == ' '
	if common {
		intoHour, common = parseMinutes(text[minutes:zone])
	}
	if common && c.hour != nil && bytes.Equal(text[:minutes], c.hour[:minutes]) && bytes.Equal(text[zone:], c.hour[zone:]) {
		return c.hourStart + intoHour, ""
	}
	t, flaw := c.parseAny(string(text))
	switch {
	case flaw != "":
		return 0, flaw
	case t < earliest || t >= latest:
		return 0, badTime
	case common:
		c.hour, c.hourStart = append(c.hour[:0], text...), t-intoHour
	}
	return t, ""
}

// parseMinutes reads "04:05" as microseconds.
func parseMinutes(b []byte) (int64, bool) {
	m10, m1, s10, s1 := int64(b[0]-'0'), int64(b[1]-'0'), int64(b[3]-'0'), int64(b[4]-'0')
	return (m10*600 + m1*60 + s10*10 + s1) * 1e6, m10 < 6 && m1 < 10 && b[2] == ':' && s10 < 6 && s1 < 10
}

func (c *clock) parseAny(text string) (int64, Flaw) {
	if text = strings.TrimSpace(text); !strings.Contains(text, ":") {
		return parseUnix(text)
	}
	for _, layout := range zonedLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UnixMicro(), ""
		}
	}
	for _, layout := range localLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			if c.zone == nil {
				return 0, noZone
			}
			return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), c.zone).UnixMicro(), ""
		}
	}
	return 0, badTime
}

// parseUnix reads seconds, milliseconds, microseconds or nanoseconds. Only one
// of them can fall between earliest and latest.
func parseUnix(text string) (int64, Flaw) {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		for _, micros := range [...]float64{n * 1e6, n * 1e3, n, n / 1e3} {
			if float64(earliest) <= micros && micros < float64(latest) {
				return int64(math.Round(micros)), ""
			}
		}
	}
	return 0, badTime
}
