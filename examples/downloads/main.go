// This example paces downloads by plan, and caps the requests and the transfers
// of each IP and of the whole service. It uses plain net/http.
package main

import (
	"io"
	"net/http"
	"time"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		"curl -o /dev/null $URL/files/small.bin                     # 1 MB at 100 kB/s",
		"curl -o /dev/null -H 'X-User: ada' $URL/files/large.bin    # 100 MB at 10 MB/s",
	)
}

var (
	// plans stands in for the table of accounts.
	plans = map[string]string{"ada": "paid", "bob": "free"}
	sizes = map[string]int64{"small.bin": 1_000_000, "large.bin": 100_000_000}
)

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		User:  authenticate,
		Plan:  func(r *core.Request) string { return plans[r.User] },
	})
	if err != nil {
		return nil, err
	}

	limit := chilimit.New(limiter,
		core.Rule{
			Name:  "speed",
			Key:   core.ByUser(), // or the IP, for an anonymous client
			Limit: core.Bandwidth(100_000, time.Second),
			Plans: map[string]core.Limit{
				"free": core.Bandwidth(100_000, time.Second),
				"paid": core.Bandwidth(10_000_000, time.Second),
			},
		},
		core.Rule{Name: "ip-rate", Limit: core.SlidingWindow(10, time.Second)},
		core.Rule{Name: "ip-transfers", Limit: core.Concurrency(5)},
		core.Rule{Name: "service-rate", Key: core.Global(), Limit: core.SlidingWindow(100, time.Second), Status: http.StatusServiceUnavailable},
		core.Rule{Name: "service-transfers", Key: core.Global(), Limit: core.Concurrency(200), Status: http.StatusServiceUnavailable},
	)
	mux := http.NewServeMux()
	mux.HandleFunc("GET /files/{name}", download)
	return limit(mux), nil
}

// authenticate stands in for real authentication, and believes a header that
// names an account.
func authenticate(r *core.Request) string {
	if name := r.HTTP.Header.Get("X-User"); plans[name] != "" {
		return name
	}
	return ""
}

// download knows nothing of the pacing. An http.FileServer would do as well.
func download(w http.ResponseWriter, r *http.Request) {
	size, ok := sizes[r.PathValue("name")]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(zeros{}, 0, size))
}

// zeros stands in for a file.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}
