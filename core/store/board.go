package store

import (
	"context"
	"time"
)

// A Board is a store that also keeps notes for every process that shares it. A
// limiter keeps its overrides there, and reads them from a copy of its own.
type Board interface {
	// Subscribe makes r the board's reader, unless it has one, and returns the one
	// that it has. All the limiters on a store share that.
	Subscribe(r Reader) Reader
	// Post puts a note in place of any with its Topic and Key. The reader has it on return.
	Post(ctx context.Context, n Note) error
	// Sync returns once the reader has all that was posted before the call.
	Sync(ctx context.Context) error
	// Freshen is for each request. If the reader may be a second behind, it waits a
	// little for that to catch up, and returns for how long.
	Freshen(ctx context.Context) time.Duration
	// Recent returns the last [RecentNotes] that were posted, removals too, oldest first.
	Recent(ctx context.Context) ([]Note, error)
	// Now returns the time on the clock that the reader's notes are dated by.
	Now() time.Time
}

// RecentNotes is how many notes [Board.Recent] returns at most.
const RecentNotes = 100

// A Note is a text about a topic and a key.
type Note struct {
	Topic  string
	Key    Digest // or zero
	Text   string
	Life   time.Duration // from At; 0 if it has no end
	Remove bool          // it only takes the place of another, and is not kept
	At     time.Time     // set by the board
}

// A Reader keeps a copy of a board. Its methods are called one at a time.
type Reader interface {
	// Read takes in notes, oldest first. If whole is set, there are no others.
	Read(notes []Note, whole bool)
	// Forbidden says that the store does not let this process read the notes.
	Forbidden(err error)
}
