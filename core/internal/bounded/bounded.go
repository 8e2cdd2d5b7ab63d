// Package bounded helps a table of fixed size to keep the keys that matter under a flood of others.
// It has sampled eviction and a summary of heavy hitters. The caller does any locking.
package bounded

import "cmp"

// sampleSize is how many entries are compared to find a victim.
const sampleSize = 8

// Victim returns the key of least worth among a few of m's entries, which are chosen at random.
// An entry that is not evictable is skipped, and does not count towards the sample. If no entry is
// evictable, ok is false.
func Victim[K comparable, V any, W cmp.Ordered](m map[K]V, worth func(V) (_ W, evictable bool)) (victim K, ok bool) {
	var least W
	seen := 0
	for key, value := range m {
		w, evictable := worth(value)
		if !evictable {
			continue
		}
		if seen == 0 || w < least {
			victim = key
			least = w
		}
		seen++
		if seen == sampleSize {
			break
		}
	}
	return victim, seen > 0
}

// A Candidate is one counter of a Misra-Gries summary. It may be replaced if it has no votes.
type Candidate struct{ ID, Votes uint64 }

// Vote counts an occurrence of id in a Misra-Gries summary. It returns the index of id's candidate,
// and whether that candidate was another ID's until now. If the summary has no room for id, every
// candidate loses a vote and the index is -1.
//
// A flood of new IDs therefore cancels itself out. In a summary of n candidates, an ID with more
// than 1/(n+1) of all occurrences is always among them.
func Vote(summary []Candidate, id uint64) (index int, fresh bool) {
	free := -1
	for i := range summary {
		switch c := &summary[i]; {
		case c.ID == id:
			c.Votes++
			return i, false
		case c.Votes == 0:
			free = i
		}
	}
	if free >= 0 {
		summary[free] = Candidate{ID: id, Votes: 1}
		return free, true
	}
	for i := range summary {
		summary[i].Votes--
	}
	return -1, false
}
