package adaptive

import "slices"

// maxSample bounds the memory of a sample, and the time to read it.
const maxSample = 4096

// A sample is requests that began one after another. Unlike those that have ended of
// late, it does not favour quick ones, and it shows a stall while that lasts.
type sample struct {
	from, until float64 // It takes requests from the first time, and at least until the second.
	requests    []*Job
	due         float64 // when to read it next; 0 while it takes more
}

func (s *sample) restart(from, until float64) {
	clear(s.requests)
	*s = sample{from: from, until: until, requests: s.requests[:0]}
}

// add adds j, unless the sample has size requests and has lasted long enough.
func (s *sample) add(j *Job, size float64) {
	if s.due != 0 || j.start < s.from {
		return
	}
	s.requests = append(s.requests, j)
	if n := len(s.requests); float64(n) >= size && j.start >= s.until || n == maxSample {
		s.due = j.start
	}
}

// A reading has lower bounds, in which unfinished requests count at their present age.
type reading struct {
	quartile, median float64 // rises
	mean             float64 // latency
	peers            float64 // of the last request
	mostlyLeft       bool
	final            bool // The median can hardly change any more.
}

// read returns a reading of a whole sample, at intervals that grow with its age.
func (s *sample) read(now float64) (_ reading, ok bool) {
	if s.due == 0 || now < s.due {
		return reading{}, false
	}
	last := s.requests[len(s.requests)-1]
	s.due = now + (now-last.start)/8
	r, left := reading{peers: last.peers}, 0
	rises, unfinished := make([]float64, 0, 2*sampleSize), make([]float64, 0, 2*sampleSize)
	for _, j := range s.requests {
		if j.ignored || j.pausedAt > 0 {
			continue
		}
		rises = append(rises, j.rise(now))
		r.mean += j.latency(now)
		if j.counted {
			unfinished = append(unfinished, j.rise(now))
		}
		if j.left {
			left++
		}
	}
	n := len(rises)
	if n <= len(s.requests)/4 {
		s.restart(now, now)
		return reading{}, false
	}
	slices.Sort(rises)
	r.quartile, r.median = rises[n/4], rises[n/2]
	r.mean /= float64(n)
	r.mostlyLeft = left > n/2
	young := slices.DeleteFunc(unfinished, func(rise float64) bool { return rise > r.median })
	r.final = len(young) <= n/16
	return r, true
}

// medianSoFar returns the median latency of the requests that have been answered, or 0.
func (s *sample) medianSoFar() float64 {
	latencies := make([]float64, 0, sampleSize)
	for _, j := range s.requests {
		if j.end > 0 && !j.ignored && !j.left {
			latencies = append(latencies, j.latency(0))
		}
	}
	if len(latencies) == 0 {
		return 0
	}
	slices.Sort(latencies)
	return latencies[len(latencies)/2]
}
