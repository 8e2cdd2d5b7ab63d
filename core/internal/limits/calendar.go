package limits

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"
)

// A Period is a unit of the clock or the calendar.
type Period uint8

// These are the periods.
const (
	Second Period = iota + 1
	Minute
	Hour
	Day
	Week
	Month
)

// lastDay is the latest day on which a month can start.
const lastDay = 31

var periods = map[Period]struct {
	name    string
	longest time.Duration
}{
	Second: {"second", time.Second},
	Minute: {"minute", time.Minute},
	Hour:   {"hour", time.Hour},
	Day:    {"day", 24 * time.Hour},
	Week:   {"week", 7 * 24 * time.Hour},
	Month:  {"month", 31 * 24 * time.Hour},
}

func (p Period) String() string { return periods[p].name }

// Length returns the longest that the period lasts, daylight saving aside, or 0 if the period is
// unknown.
func (p Period) Length() time.Duration { return periods[p].longest }

// periodOf returns the period of a rate's window. A window of 0 stands for a month.
func periodOf(window time.Duration) (_ Period, ok bool) {
	for p := Second; p < Month; p++ {
		if p.Length() == window {
			return p, true
		}
	}
	return Month, window == 0
}

// zones caches each zone that has been read, by name. Limits compare zones by address, and loading a
// zone reads a file. Only the system's zones are cached.
var zones sync.Map

func parseZone(name string) (*time.Location, error) {
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	loaded, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, errors.New("is not a time zone that this system knows; write one such as Europe/Berlin, in that letter case, and import time/tzdata if the system has none")
	}
	if path.Clean(name) != name { // One file has endless such names, which would fill the cache.
		return loaded, nil
	}
	zone, _ := zones.LoadOrStore(name, loaded)
	return zone.(*time.Location), nil
}

// checkZoneName returns an error if zone's name would be read as another zone, or as none.
func checkZoneName(zone *time.Location) error {
	named, err := parseZone(zone.String())
	same := err == nil
	for months := 0; same && months < 12; months += 3 {
		t := time.Now().AddDate(0, months, 0)
		_, ours := t.In(zone).Zone()
		_, theirs := t.In(named).Zone()
		same = ours == theirs
	}
	if !same {
		return fmt.Errorf("the zone %q cannot be found again by its name; use time.UTC, or one from time.LoadLocation", zone)
	}
	return nil
}
