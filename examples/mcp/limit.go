package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/core"
)

// limitTools puts each call of a tool through the gate, as an event with the tool's name.
func limitTools(gate *core.Gate) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
			call, ok := req.(*mcp.CallToolRequest)
			if !ok || call.Params == nil {
				return next(ctx, method, req)
			}
			err = gate.Do(ctx, &core.Request{User: userOf(call), Event: call.Params.Name}, func(ctx context.Context) error {
				result, err = next(ctx, method, req)
				return err
			})
			if refused, ok := errors.AsType[*core.RefusedError](err); ok {
				return refusal(refused.Pass), nil
			}
			return result, err
		}
	}
}

// userOf returns the user of the call's token. Over stdio there is no token, and only one user.
func userOf(call *mcp.CallToolRequest) string {
	if call.Extra == nil || call.Extra.TokenInfo == nil {
		return "local"
	}
	return call.Extra.TokenInfo.UserID
}

// refusal returns a tool's error, which the model reads. It would not see an error of the protocol.
func refusal(pass core.Pass) *mcp.CallToolResult {
	text := pass.Message
	if pass.RetryAfter > 0 {
		text += fmt.Sprintf(" Try again in %.0f seconds.", math.Ceil(pass.RetryAfter.Seconds()))
	}
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
