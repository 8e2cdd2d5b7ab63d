package main

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A bearer is a transport that sends its token.
type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func TestEachUserHasALimitForATool(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	handler, err := app(nil)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	// Each call has a session of its own, which must not give a fresh quota.
	expect := func(user, tool string, isError bool, pattern string) {
		t.Helper()
		transport := &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: &http.Client{Transport: bearer(user)}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool})
		if err != nil {
			t.Fatal(err)
		}
		if text := result.Content[0].(*mcp.TextContent).Text; result.IsError != isError || !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%s calls %s: got %q, an error: %v", user, tool, text, result.IsError)
		}
	}
	for range 3 {
		expect("ada", "send_email", false, "sent")
	}
	expect("ada", "send_email", true, `Try again in 3\d{3} seconds`)
	expect("ada", "search", false, "found")
	expect("bob", "send_email", false, "sent")
}
