package policy

import (
	"context"
	"time"
)

const (
	// Reading the path anew follows renames and symbolic links, and works on
	// network mounts, where notifications do none of that.
	pollInterval = 250 * time.Millisecond
	// settleTime is how long a file that may be unfinished must stay the same.
	settleTime = 3 * time.Second
)

// Watch reloads the file whenever its contents change, until ctx ends. It reads
// the path four times a second, so it survives an editor's rename, a Kubernetes
// ConfigMap's swap and a spell without the file.
//
// It acts on contents that it has read twice running. If they have fewer rules,
// fields or entries than the policy in force, or lack its last newline, their
// writer may not have finished, so they must stay the same for three seconds, or
// end with the line "...". What [File.Reload] would refuse is logged once, and
// the old rules stay.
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

// A sighting is contents that are waiting to be reloaded.
type sighting struct {
	snapshot
	since time.Time // zero if there are none
	held  bool      // they may be unfinished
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
		_ = f.reload(s, d) // it has been logged
		*seen = sighting{}
	}
}
