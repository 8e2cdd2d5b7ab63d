package respond

import (
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

func TestDigitsOfAnyLength(t *testing.T) {
	for _, n := range []int64{0, 99, 100, 1e15, 1e16, math.MaxInt64, math.MinInt64} {
		if got := new(digits).format(n); got != strconv.FormatInt(n, 10) {
			t.Errorf("%d is written as %q", n, got)
		}
	}
}

func TestTimesThatShareAPlaceKeepTheirOwnText(t *testing.T) {
	var group sync.WaitGroup
	for _, start := range []int64{0, 1.8e9, 1.8e9 + int64(len(recentTimes)), -1000} {
		group.Go(func() {
			for i := range 4 * int64(len(recentTimes)) {
				if seconds := start + i/2; timeNumeral(seconds) != strconv.FormatInt(seconds, 10) {
					t.Errorf("%d has another time's text", seconds)
				}
			}
		})
	}
	group.Wait()
}

func TestRefusalsShareNoHeaderValues(t *testing.T) {
	body := NewBody(Problem{Status: http.StatusTooManyRequests})
	refuse := func() http.Header {
		w := httptest.NewRecorder()
		SetRefusalHeaders(w.Header(), time.Hour, new(RefusalValues))
		body.Send(w, time.Hour)
		return w.Header()
	}
	for _, values := range refuse() {
		values[0] = "changed"
	}
	h := refuse()
	h.Add("Cache-Control", "private")
	for name, want := range map[string]string{"Cache-Control": "no-store", "Content-Type": ProblemJSON, "Retry-After": "3600"} {
		if got := h.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}
