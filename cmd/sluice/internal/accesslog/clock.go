package accesslog

import (
	"bytes"
	"fmt"
	"math"
	"slices"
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
		"2006-01-02 15:04:05 UTC", "2006-01-02 15:04:05 -0700 MST", time.RFC1123Z, "Mon, 02 Jan 2006 15:04:05 GMT",
	}
	localLayouts = []string{
		"2006-01-02T15:04:05", time.DateTime, "2006/01/02 15:04:05", "2006/01/02 - 15:04:05", "2/Jan/2006:15:04:05", "2006 " + time.Stamp,
	}
	layouts = slices.Concat(zonedLayouts, localLayouts)
)

// A time outside these years is a mistake, such as a duration taken for a Unix time.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	latest   = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
)

// A reading is a time in Unix microseconds. If it states no zone, it is read as in UTC.
type reading struct {
	micros int64
	zoned  bool
}

// A clock reads times. It remembers the last hour that it read in the common
// layout, as most lines differ from the one before only in minutes and seconds.
type clock struct {
	hour      []byte
	hourStart int64
	layout    int // the last that fitted
}

func (c *clock) parse(text []byte) (reading, bool) {
	const minutes, zone = len("02/Jan/2006:15:"), len("02/Jan/2006:15:04:05")
	var intoHour int64
	common := len(text) == len(commonLayout) && text[2] == '/' && text[zone] == ' '
	if common {
		intoHour, common = parseMinutes(text[minutes:zone])
	}
	if common && c.hour != nil && bytes.Equal(text[:minutes], c.hour[:minutes]) && bytes.Equal(text[zone:], c.hour[zone:]) {
		return reading{c.hourStart + intoHour, true}, true
	}
	t := c.parseAny(string(text))
	if t.micros < earliest || t.micros >= latest {
		return reading{}, false
	}
	if common && t.zoned {
		c.hour, c.hourStart = append(c.hour[:0], text...), t.micros-intoHour
	}
	return t, true
}

// parseMinutes reads "04:05" as microseconds.
func parseMinutes(b []byte) (int64, bool) {
	m10, m1, s10, s1 := int64(b[0]-'0'), int64(b[1]-'0'), int64(b[3]-'0'), int64(b[4]-'0')
	return (m10*600 + m1*60 + s10*10 + s1) * 1e6, m10 < 6 && m1 < 10 && b[2] == ':' && s10 < 6 && s1 < 10
}

// parseAny returns the zero reading for what is not a time.
func (c *clock) parseAny(text string) reading {
	if text = strings.TrimSpace(text); !strings.Contains(text, ":") {
		return reading{parseUnix(text), true}
	}
	for range layouts {
		if t, err := time.Parse(layouts[c.layout], text); err == nil {
			return reading{t.UnixMicro(), c.layout < len(zonedLayouts)}
		}
		c.layout = (c.layout + 1) % len(layouts)
	}
	return reading{}
}

// parseUnix reads seconds, milliseconds, microseconds or nanoseconds. Only one
// of them can fall between earliest and latest.
func parseUnix(text string) int64 {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		for _, micros := range [...]float64{n * 1e6, n * 1e3, n, n / 1e3} {
			if float64(earliest) <= micros && micros < float64(latest) {
				return int64(math.Round(micros))
			}
		}
	}
	return 0
}

// inZone returns when the zone's clocks show what those of UTC do at wall.
func inZone(wall int64, zone *time.Location) int64 {
	if zone == time.UTC {
		return wall
	}
	t := time.UnixMicro(wall).UTC()
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone).UnixMicro()
}

// withYear puts before a time such as "Mar  2 09:00:00" the last year in which it has come.
func withYear(stamp []byte, now time.Time) []byte {
	t, _ := time.Parse(time.Stamp, string(stamp)) // in the year 0, a leap year; the caller finds any error
	year := now.Year() + 1
	for {
		// A zone may be a day ahead, and a 29 February must exist.
		if then := t.AddDate(year-t.Year(), 0, 0); then.Day() == t.Day() && then.Before(now.AddDate(0, 0, 2)) {
			return fmt.Appendf(nil, "%d %s", year, stamp)
		}
		year--
	}
}
