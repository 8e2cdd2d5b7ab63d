package wrap_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/wrap"
)

func abilities(w http.ResponseWriter) string {
	_, flushes := w.(http.Flusher)
	_, hijacks := w.(http.Hijacker)
	_, pushes := w.(http.Pusher)
	return fmt.Sprint(flushes, hijacks, pushes)
}

func TestAWrapperCanDoWhatItsWriterCan(t *testing.T) {
	check := func(w http.ResponseWriter) {
		once := wrap.Around(w, new(wrap.Status))
		if got, want := abilities(wrap.Around(once, new(wrap.Status))), abilities(w); got != want || abilities(once) != want {
			t.Errorf("%T: got %s and then %s, want %s", w, abilities(once), got, want)
		}
	}
	for _, h2 := range []bool{false, true} {
		site := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { check(w) }))
		site.EnableHTTP2 = h2
		site.StartTLS()
		resp, err := site.Client().Get(site.URL)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		site.Close()
	}
	check(httptest.NewRecorder())
	check(struct{ http.ResponseWriter }{httptest.NewRecorder()})
}

func TestStatusIsWhatTheClientGets(t *testing.T) {
	for name, c := range map[string]struct {
		first func(http.ResponseWriter)
		want  int
	}{
		"a hint":     {func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) }, 401},
		"no bytes":   {func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("")) }, 401},
		"a status":   {func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) }, 204},
		"bytes":      {func(w http.ResponseWriter) { _, _ = w.Write([]byte("x")) }, 0},
		"text":       {func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") }, 0},
		"a reader's": {func(w http.ResponseWriter) { _, _ = w.(io.ReaderFrom).ReadFrom(strings.NewReader("x")) }, 0},
		"a flush":    {func(w http.ResponseWriter) { w.(http.Flusher).Flush() }, 0},
	} {
		var status wrap.Status
		w := wrap.Around(httptest.NewRecorder(), &status)
		c.first(w)
		if w.WriteHeader(http.StatusUnauthorized); status.Code != c.want {
			t.Errorf("after %s: got %d, want %d", name, status.Code, c.want)
		}
	}
}

// A middleware's writer has only some methods, and leaves the others to Unwrap.
type middleware struct{ *httptest.ResponseRecorder }

func (middleware) Push(string, *http.PushOptions) error { return nil }
func (m middleware) Unwrap() http.ResponseWriter        { return m.ResponseRecorder }

func TestNoHijackGoesRoundAWrapper(t *testing.T) {
	if _, ok := wrap.Around(middleware{httptest.NewRecorder()}, new(wrap.Status)).(http.Hijacker); !ok {
		t.Error("a ResponseController would look past the wrapper")
	}
}

type opaque struct{ http.ResponseWriter }

func (o opaque) Unwrap() http.ResponseWriter { return struct{ http.ResponseWriter }{o.ResponseWriter} }

func TestAFlushThatCannotWorkSendsNoStatus(t *testing.T) {
	var status wrap.Status
	w := wrap.Around(opaque{httptest.NewRecorder()}, &status)
	err := http.NewResponseController(w).Flush()
	if w.WriteHeader(http.StatusInternalServerError); err == nil || status.Code != http.StatusInternalServerError {
		t.Errorf("got %d after %v", status.Code, err)
	}
}

func TestNoteStatusUsesOnlyTheNearestRecord(t *testing.T) {
	type noting struct{ wrap.Status }
	own := new(noting)
	inner := wrap.Around(httptest.NewRecorder(), own)
	if w, status := wrap.NoteStatus(inner); w != inner || status != &own.Status {
		t.Error("a writer that notes its status was wrapped again")
	}
	// A writer in between may hold the status back, or change it.
	w, status := wrap.NoteStatus(wrap.Around(inner, new(wrap.HijackWatch)))
	w.WriteHeader(http.StatusTeapot)
	if status == &own.Status || status.Code != http.StatusTeapot {
		t.Errorf("got the status %d; it is the inner writer's record: %t", status.Code, status == &own.Status)
	}
}
