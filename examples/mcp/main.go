// This example limits how often each user's agent calls the tools of an MCP server. In this directory:
//
//	go run .
package main

import (
	"context"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app, `curl -H 'Authorization: Bearer ada' -H 'Accept: application/json, text/event-stream' $URL `+
		`--json '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"send_email"}}'   # the fourth is refused`)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters})
	if err != nil {
		return nil, err
	}
	gate, err := limiter.Gate(
		core.Rule{Name: "tools", Key: core.ByUser(), Limit: core.TokenBucket(60, time.Minute)},
		core.Rule{Name: "email", Key: core.ByUser(), Limit: core.SlidingWindow(3, time.Hour), Events: []string{"send_email"}},
	)
	if err != nil {
		return nil, err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "demo", Version: "1"}, nil)
	server.AddReceivingMiddleware(limitTools(gate))

	mcp.AddTool(server, &mcp.Tool{Name: "search"}, answering("Nothing was found."))
	mcp.AddTool(server, &mcp.Tool{Name: "send_email"}, answering("The email has been sent."))
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
	return auth.RequireBearerToken(verify, nil)(handler), nil
}

// verify stands in for real authentication, and takes the token as the user's name.
func verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	return &auth.TokenInfo{UserID: token, Expiration: time.Now().Add(time.Hour)}, nil
}

// answering returns a tool that takes no arguments, and stands in for a real one.
func answering(text string) mcp.ToolHandlerFor[struct{}, any] {
	return func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
	}
}
