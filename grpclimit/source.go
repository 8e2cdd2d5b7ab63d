package grpclimit

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/sluice/sluice/core"
)

// A source is a call, or one message of it, as a gate sees it. It is a [core.Source].
type source struct {
	request  core.Request
	http     http.Request
	url      url.URL
	body     body
	kind     [1]string // the Content-Type
	unrouted bool      // the server has no such method
}

// open describes the call that has ctx.
func (s *source) open(ctx context.Context, method string) {
	if !strings.HasPrefix(method, "/") { // some versions of grpc-go serve a name without it
		method = "/" + method
	}
	s.url.Path = method
	r := http.Request{Method: http.MethodPost, URL: &s.url, RequestURI: method, Proto: "HTTP/2.0", ProtoMajor: 2, Body: http.NoBody}

	md, _ := metadata.FromIncomingContext(ctx)
	r.Header = make(http.Header, len(md))
	for name, values := range md {
		if name != ":authority" {
			r.Header[http.CanonicalHeaderKey(name)] = values
		} else if len(values) > 0 {
			r.Host = values[0]
		}
	}
	s.kind[0] = "application/json" // which is what a body reads as
	r.Header["Content-Type"] = s.kind[:]

	if p, ok := peer.FromContext(ctx); ok {
		// The client of a Unix socket chooses its own name, which could be an IP's.
		if p.Addr != nil && p.Addr.Network() != "unix" {
			r.RemoteAddr = p.Addr.String()
		}
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			r.TLS = new(info.State)
		}
	}
	s.http = *r.WithContext(ctx)
	s.request = core.Request{HTTP: &s.http, Source: s}
}

// carry makes message the request's body.
func (s *source) carry(message any) {
	s.body.message, s.request.Size = message, sizeOf(message)
	s.http.Body, s.http.ContentLength = &s.body, s.request.Size
}

// with returns the source of one of the call's messages.
func (s *source) with(message any) *source {
	m := &source{http: s.http, unrouted: s.unrouted}
	m.request = core.Request{HTTP: &m.http, Source: m}
	m.carry(message)
	return m
}

func (s *source) Route(r *http.Request) (string, bool) {
	if s.unrouted {
		return "", true
	}
	return r.URL.Path, true
}

func (*source) Param(*http.Request, string) (string, bool) { return "", true }

func (*source) Value(any) any { return nil } // gRPC keeps values in the call's context
