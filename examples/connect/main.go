// This example limits the failed logins of a Connect service, in Connect's own
// protocol, gRPC and gRPC-Web. In this directory:
//
//	go run .
package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/sluice/sluice/chilimit"
	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/store"
	"github.com/sluice/sluice/examples/internal/demo"
)

func main() {
	demo.Main(app,
		`curl --json '"sesame"' $URL/demo.Accounts/Login                           # a success costs nothing`,
		`for i in $(seq 4); do curl --json '"no"' $URL/demo.Accounts/Login; done   # the fourth is resource_exhausted`,
	)
}

func app(counters store.Store) (http.Handler, error) {
	limiter, err := core.New(core.Config{Store: counters, OnRefuse: refuse})
	if err != nil {
		return nil, err
	}
	limit := chilimit.New(limiter, core.Rule{
		Name: "login", Routes: []string{"/demo.Accounts/*"}, Limit: core.SlidingWindow(3, time.Hour), Refund: core.Succeeded,
	})
	return limit(accounts()), nil
}

// A text is each method's request and answer, so that the example needs no generated code.
type text = wrapperspb.StringValue

const (
	loginMethod = "/demo.Accounts/Login"
	watchMethod = "/demo.Accounts/Watch"
)

func accounts() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(loginMethod, connect.NewUnaryHandler(loginMethod, func(_ context.Context, r *connect.Request[text]) (*connect.Response[text], error) {
		return connect.NewResponse(wrapperspb.String("welcome")), check(r.Msg)
	}))
	mux.Handle(watchMethod, connect.NewServerStreamHandler(watchMethod, func(_ context.Context, r *connect.Request[text], out *connect.ServerStream[text]) error {
		if err := out.Send(wrapperspb.String("checking")); err != nil {
			return err
		}
		return check(r.Msg)
	}))
	return mux
}

func check(password *text) error {
	if password.GetValue() != "sesame" {
		return connect.NewError(connect.CodeUnauthenticated, errors.New("wrong password"))
	}
	return nil
}
