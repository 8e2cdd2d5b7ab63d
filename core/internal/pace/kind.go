package pace

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/sluice/sluice/core/internal/counters"
	"github.com/sluice/sluice/core/internal/limits"
	"github.com/sluice/sluice/core/internal/quota"
	"github.com/sluice/sluice/core/internal/work"
)

// A Kind is a limit on bandwidth, as a [quota.Kind].
type Kind struct {
	Counters *counters.Set
	// Refusal returns a stream's error for an item that has been refused, for example by a ban.
	Refusal func(*counters.Item) error
}

// Plan implements [quota.Kind]. It does nothing, since bytes are paid for as they pass.
func (Kind) Plan(*quota.Claim, *quota.Budget) {}

// Hold implements [quota.Holder]. It makes one of the work's bodies pay for its bytes.
func (k Kind) Hold(c *quota.Claim, _ *quota.Budget, w *work.Work) {
	meters := Of(w)
	if meters == nil {
		meters = new(Meters)
		w.Pacing = meters
	}
	direction := Download
	if c.Quota.Terms.Has(limits.Upload) {
		direction = Upload
	}
	if meters[direction] == nil {
		meters[direction] = newMeter(k.Counters)
		w.AtEnd(meters[direction])
	}
	meters[direction].add(&c.Item, c.Quota.Terms, k.Refusal)
}

// A Direction is one of the two bodies of an exchange.
type Direction uint8

// These are the directions.
const (
	Download Direction = iota // Download is the response's body.
	Upload                    // Upload is the request's body.
)

// Meters has a meter for each direction that is paced. The nil Meters paces nothing.
type Meters [2]*Meter

// Of returns the meters of w, or nil if it has none. w may be nil.
func Of(w *work.Work) *Meters {
	if w == nil {
		return nil
	}
	meters, _ := w.Pacing.(*Meters)
	return meters
}

// Paces reports whether the direction has a meter.
func (m *Meters) Paces(d Direction) bool { return m != nil && m[d] != nil }

// Wrap implements [work.Wrapper].
func (m *Meters) Wrap(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	return wrapStream(w, r, m[Download], m[Upload])
}

// Body returns body, paced in the direction.
func (m *Meters) Body(ctx context.Context, d Direction, body io.ReadCloser) io.ReadCloser {
	if !m.Paces(d) || body == nil || body == http.NoBody {
		return body
	}
	return &reader{ReadCloser: body, ctx: ctx, meter: m[d], pause: ignorePause}
}

var errNoSize = errors.New("sluice: a Bandwidth rule applies, and the message's size is not known")

// Pay waits until a message may pass. size is negative if the message's size is not known.
func (m *Meters) Pay(ctx context.Context, d Direction, size int64) error {
	switch {
	case !m.Paces(d):
		return nil
	case size < 0:
		return errNoSize
	}
	return m[d].pay(ctx, int(size))
}
