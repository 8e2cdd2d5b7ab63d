package work

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/sluice/sluice/core/internal/charges"
	"github.com/sluice/sluice/core/internal/respond"
	"github.com/sluice/sluice/internal/wrap"
)

// A response is a writer that records what the handler has written while its client
// was still there. A client may close as soon as it has read its answer, so a context
// that has ended by the time the handler returns does not show that the answer was missed.
type response struct {
	// An adapter that needs the written status finds it here, which spares it a wrapper of its own.
	wrap.Status
	client context.Context
	bill   *charges.Bill // The bill is nil if the work has none.

	delivered int  // This status was written before the client left. It is 0 if none was.
	outcome   int  // core.Outcome had set this status by the last write before the client left.
	wroteLate bool // The handler has written to the body since the client left.
}

// watch returns the writer for the handler.
func (r *response) watch(client context.Context, w http.ResponseWriter, bill *charges.Bill) http.ResponseWriter {
	r.client, r.bill = client, bill
	return wrap.Around(w, r)
}

// statusBeforeLeaving returns the status that counts for a client that has left, or 0 if no status
// counts. rpc is nil unless the request is an RPC.
func (r *response) statusBeforeLeaving(rpc *respond.RPC) int {
	switch outcome := r.bill.Status(); {
	case r.delivered == 0:
		return 0
	case outcome != r.outcome && outcome >= http.StatusBadRequest:
		// The client's leaving may have caused this error. The status that the error replaces must not
		// count either, or a client could turn a failed login into its page's 200.
		return 0
	case outcome != 0:
		return outcome
	case rpc == nil || r.delivered != http.StatusOK:
		return r.delivered
	case r.wroteLate:
		return 0
	}
	// Only a status in the body can have arrived: trailers are sent after the handler returns.
	return rpc.Status(nil)
}

func (r *response) isConnected() bool { return r.client.Err() == nil }

// record notes a write to a client that is still there. Only the first status is sent.
func (r *response) record(status int) {
	if r.delivered == 0 {
		r.delivered = status
	}
	r.outcome = r.bill.Status()
}

func (r *response) recordBody() {
	if r.isConnected() {
		r.record(http.StatusOK)
	} else {
		r.wroteLate = true
	}
}

// WriteHeader implements [wrap.Writer], as do the methods that follow.
func (r *response) WriteHeader(status int) {
	if status >= http.StatusOK && r.isConnected() {
		r.record(status)
	}
	r.Status.WriteHeader(status)
}

func (r *response) Write(p []byte) (int, error) {
	r.recordBody()
	return r.Status.Write(p)
}

func (r *response) WriteString(text string) (int, error) {
	r.recordBody()
	return r.Status.WriteString(text)
}

// ReadFrom sends no status if src is empty, so it records a status only afterwards.
func (r *response) ReadFrom(src io.Reader) (int64, error) {
	connected := r.isConnected()
	n, err := r.Status.ReadFrom(src)
	if connected && n > 0 {
		r.record(http.StatusOK)
	}
	return n, err
}

func (r *response) DoFlush() error {
	connected := r.isConnected()
	err := r.Status.DoFlush()
	if connected && !errors.Is(err, http.ErrNotSupported) {
		r.record(http.StatusOK)
	}
	return err
}
