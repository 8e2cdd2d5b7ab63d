// This example meters a streaming language model on Chi. It reserves the tokens
// that a call may use, and settles those that it did.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		`curl -iN -H 'X-Org: acme' --json '{"prompt":"one two three","max_tokens":4000}' $URL/v1/complete    # uses 3`,
		`curl -i -H 'X-Org: acme' --json '{"prompt":"one two three","max_tokens":9000}' $URL/v1/complete     # can never fit`,
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{
		Store: counters,
		// This stands in for real authentication, and believes a header.
		User: func(r *core.Request) string { return r.HTTP.Header.Get("X-Org") },
	})
	if err != nil {
		return nil, err
	}

	org := core.ByUser()
	meter := chilimit.New(limiter,
		core.Rule{Name: "requests", Key: org, Limit: core.SlidingWindow(50, time.Minute)},
		core.Rule{
			Name: "tokens", Key: org, Limit: core.SlidingWindow(8_000, time.Minute),
			Cost: maxTokens, Settle: true, Header: "X-Tokens",
		},
		core.Rule{
			Name: "budget", Key: org, Limit: core.Calendar(100_000, core.Month, time.UTC),
			Cost: maxTokens, Settle: true, Header: "X-Budget",
			Message: "This month's budget does not cover the call.",
		},
	)
	router := chi.NewRouter()
	router.With(meter).Post("/v1/complete", complete)
	return router, nil
}

type call struct {
	Prompt    string `json:"prompt"`
	MaxTokens int64  `json:"max_tokens"`
}

// parseCall serves both the rules and the handler, so that no body can mean a
// small reservation to one and a long answer to the other.
func parseCall(body []byte, err error) (call, error) {
	if err != nil {
		return call{}, err
	}
	var c call
	if err := json.Unmarshal(body, &c); err != nil {
		return call{}, err
	}
	if c.MaxTokens < 1 {
		return call{}, errors.New("max_tokens must be 1 or more")
	}
	return c, nil
}

// maxTokens is 0 for a bad call, which the handler turns down with the cause.
func maxTokens(r *core.Request) int64 {
	c, _ := parseCall(r.Body())
	return c.MaxTokens
}

func complete(w http.ResponseWriter, r *http.Request) {
	c, err := parseCall(io.ReadAll(r.Body)) // the gate has refused a body over Config.MaxBody
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	used := stream(r.Context(), w, c)
	for _, rule := range []string{"tokens", "budget"} {
		if err := core.Settle(r.Context(), rule, used); err != nil {
			slog.Error("settling a call", "rule", rule, "err", err)
		}
	}
}

const tokenTime = 5 * time.Millisecond

// stream stands in for a model: it sends the prompt's words back as server-sent
// events until it is done or the client leaves, and returns how many it made.
func stream(ctx context.Context, w http.ResponseWriter, c call) (used int64) {
	w.Header().Set("Content-Type", "text/event-stream")
	response := http.NewResponseController(w)
	for word := range strings.FieldsSeq(c.Prompt) {
		select {
		case <-ctx.Done():
			return used
		case <-time.After(tokenTime):
		}
		used++
		if _, err := fmt.Fprintf(w, "data: %s\n\n", word); err != nil || response.Flush() != nil || used == c.MaxTokens {
			break
		}
	}
	return used
}
