package policy

import (
	"context"
	"time"
)

const (
	// pollInterval is how often the path is read. Polling follows renames and symbolic links, and
	// works on network mounts. File notifications do none of these.
	pollInterval = 250 * time.Millisecond
	// settleTime is how long a file that may be unfinished must stay the same.
	settleTime = 3 * time.Second
)

// Watch reloads the file whenever its contents change, until ctx ends. It reads the path four times a
// second, so it survives an editor's rename, a Kubernetes ConfigMap's swap and a period without the
// file.
//
// Watch acts on contents that it has read twice in a row. If the contents have fewer rules, fields or
// entries than the policy in force, or lack its last newline, their writer may not have finished. Such
// contents must stay the same for three seconds, or end with the line "...". What [File.Reload] would
// refuse is logged once, and the old rules stay.
func (f *File) Watch(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var seen sighting
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			f.poll(&seen)
		}
	}
}

// A sighting holds contents that are waiting to be reloaded.
type sighting struct {
	snapshot
	since time.Time // since is zero if no contents are waiting.
	held  bool      // The contents may be unfinished.
}

func (f *File) poll(seen *sighting) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.read()
	switch {
	case s.equal(f.tried):
		*seen = sighting{}
	case seen.since.IsZero() || !s.equal(seen.snapshot):
		*seen = sighting{snapshot: s, since: time.Now()}
	case seen.held && time.Since(seen.since) < settleTime:
	default:
		d := f.parse(s.data)
		if !seen.held && d.count == 0 && f.inForce.mayBeUnfinished(d, s.data) {
			seen.held = true
			return
		}
		_ = f.reload(s, d) // The error has been logged.
		*seen = sighting{}
	}
}
