package accesslog

import (
	"cmp"
	"slices"
	"strings"
)

// maxServices is how many origins a log can have before services are no longer told apart.
const maxServices = 32

// An origin is how a line was read.
type origin struct {
	wrapping
	format, dialect        string
	clientField            string
	noZone, noYear, unsure bool
}

// A Format is the requests that were read in one way.
type Format struct {
	Name string `json:"name"`
	// Wrappers has the innermost first.
	Wrappers []string `json:"wrappers"`
	// Service is the program that a wrapper names.
	Service string `json:"service,omitempty"`
	// ClientField is the field that gave the client, in a format that has names.
	ClientField string `json:"client_field,omitempty"`
	// Zone is the one that was assumed, if the times state none.
	Zone     string `json:"assumed_zone,omitempty"`
	Requests int64  `json:"requests"`
	// NoYear counts requests whose year was assumed, and Unsure those in which
	// another address could have been the client.
	NoYear int64 `json:"-"`
	Unsure int64 `json:"-"`
}

// origins counts a log's requests by how they were read.
type origins struct {
	counts map[origin]*int64
	last   origin
	count  *int64 // of last
}

// counter returns where requests of the origin are counted.
func (s *origins) counter(o *origin) *int64 {
	if s.count != nil && *o == s.last {
		return s.count
	}
	key := *o
	if s.counts[key] == nil && len(s.counts) >= maxServices {
		key.service, key.wrappers = "", key.wrappers%16
	}
	if s.counts[key] == nil {
		s.counts[key] = new(int64)
	}
	s.last, s.count = *o, s.counts[key]
	return s.count
}

// Formats returns how the logs' requests have been read, the most common way first.
func Formats(logs ...*Log) []Format {
	byOrigin := map[origin]Format{}
	for _, l := range logs {
		for o, count := range l.origins.counts {
			key := o
			key.noYear, key.unsure = false, false
			f, known := byOrigin[key]
			if !known {
				f = o.describe(l.parser.config)
			}
			f.Requests += *count
			if o.noYear {
				f.NoYear += *count
			}
			if o.unsure {
				f.Unsure += *count
			}
			byOrigin[key] = f
		}
	}
	all := []Format{}
	for _, f := range byOrigin {
		if f.Requests > 0 {
			all = append(all, f)
		}
	}
	slices.SortFunc(all, func(a, b Format) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.String(), b.String()))
	})
	return all
}

func (o origin) describe(config Config) Format {
	f := Format{Name: strings.TrimSpace(o.dialect + " " + o.format), Wrappers: []string{}, Service: o.service, ClientField: o.clientField}
	for digits := o.wrappers; digits > 0; digits /= 16 {
		f.Wrappers = append(f.Wrappers, wrappers[digits%16-1].name)
	}
	if o.noZone {
		f.Zone = config.Zone.String()
	}
	return f
}

// String describes the format, as in "Gin in Compose, from web, times taken as UTC".
func (f Format) String() string {
	s := strings.Join(append([]string{f.Name}, f.Wrappers...), " in ")
	for _, clause := range [][2]string{{"from", f.Service}, {"client in", f.ClientField}, {"times taken as", f.Zone}} {
		if clause[1] != "" {
			s += ", " + clause[0] + " " + clause[1]
		}
	}
	return s
}
