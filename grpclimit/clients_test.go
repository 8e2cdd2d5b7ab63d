package grpclimit_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/grpclimit"
)

var (
	client = netip.MustParseAddr("192.0.2.1")
	once   = core.SlidingWindow(1, time.Hour)
)

// seen returns a config that sends each decision's client, in a channel with room for a test's.
func seen(config core.Config) (core.Config, <-chan string) {
	clients := make(chan string, 16)
	config.Observe = func(d core.Decision) { clients <- d.Client() }
	return config, clients
}

func TestAddresses(t *testing.T) {
	tcp, unix := &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1), Port: 1}, &net.UnixAddr{Net: "unix", Name: "10.0.0.1"}
	chain := []string{"x-forwarded-for", "203.0.113.9", "x-forwarded-for", "198.51.100.7, 10.0.0.2"}
	for name, c := range map[string]struct {
		peer   net.Addr
		config core.Config
		pairs  []string
		want   string
	}{
		"forged":         {tcp, core.Config{}, chain, "ip=10.0.0.1"},
		"trusted":        {tcp, core.Config{TrustedProxies: []string{"private"}}, chain, "ip=198.51.100.7"},
		"hops":           {tcp, core.Config{ProxyHops: 3}, chain, "ip=203.0.113.9"},
		"own header":     {tcp, core.Config{TrustedProxies: []string{"private"}, ClientIPHeader: "X-Real-IP"}, []string{"x-real-ip", "203.0.113.5"}, "ip=203.0.113.5"},
		"IPv6":           {&net.TCPAddr{IP: net.ParseIP("2001:db8::7"), Port: 1}, core.Config{}, nil, "ip=2001:db8::/64"},
		"unix proxy":     {unix, core.Config{TrustedProxies: []string{"unix", "10.0.0.2"}}, chain, "ip=198.51.100.7"},
		"unix, no trust": {unix, core.Config{TrustedProxies: []string{"private"}}, chain, "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			config, clients := seen(c.config)
			s, code := startAt(t, c.peer, limits(newGate(t, config, core.Rule{Name: "api", Limit: once}))...), codes.OK
			if c.want == "unknown" {
				code = codes.InvalidArgument
			}
			s.expect(code, nil, c.pairs...)
			if got := <-clients; got != c.want {
				t.Errorf("the client is %s", got)
			}
		})
	}
}

func TestUserFromAnEarlierInterceptor(t *testing.T) {
	type userKey struct{}
	authenticate := grpc.ChainUnaryInterceptor(func(ctx context.Context, r any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return next(context.WithValue(ctx, userKey{}, "ada"), r)
	})
	config, clients := seen(core.Config{
		User: func(r *core.Request) string { return r.Value(userKey{}).(string) + "@" + r.HTTP.Host },
		Plan: func(r *core.Request) string { return r.HTTP.Header.Get("X-Plan") },
	})
	gate := newGate(t, config, core.Rule{Name: "api", Limit: once, Plans: map[string]core.Limit{"pro": core.SlidingWindow(2, time.Hour)}, Key: core.ByUser()})
	s := start(t, append([]grpc.ServerOption{authenticate}, limits(gate)...)...)
	s.expect(codes.OK, nil)
	s.expect(codes.ResourceExhausted, nil)
	s.expect(codes.OK, nil, "x-plan", "pro")
	if got := <-clients; got != "user=ada@api.test" {
		t.Errorf("the client is %s", got)
	}
}

func TestUserFromACertificate(t *testing.T) {
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	certificates := issuer.TLS.Certificates
	config, clients := seen(core.Config{User: func(r *core.Request) string { return r.HTTP.TLS.PeerCertificates[0].DNSNames[0] }})
	s := start(t, append(limits(newGate(t, config, core.Rule{Name: "api", Limit: once, Key: core.ByUser()})),
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: certificates, ClientAuth: tls.RequireAnyClientCert})))...)
	s.dial(grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{Certificates: certificates, InsecureSkipVerify: true})))
	s.expect(codes.OK, nil)
	if got := <-clients; got != "user=example.com" {
		t.Errorf("the client is %s", got)
	}
}

func TestRoutes(t *testing.T) {
	gate := newGate(t, core.Config{},
		core.Rule{Name: "each", Limit: once, Key: core.ByRoute(), Routes: []string{"/grpc.testing.TestService/*"}, Except: []string{duplexMethod}},
		core.Rule{Name: "typo", Limit: once, Routes: []string{"POST /grpc.testing.TestService/Unary"}})
	s := start(t, limits(gate)...)
	s.expect(codes.OK, nil)
	s.expect(codes.ResourceExhausted, nil)
	if _, err := s.EmptyCall(t.Context(), nil); err != nil {
		t.Error(err)
	}
	s.open().expect(codes.OK, nil)
	s.open().expect(codes.OK, nil)

	table := strings.Join(strings.Fields(grpclimit.Coverage(s.server, gate).String()), " ")
	for _, want := range []string{"POST " + unaryMethod + " each", "POST " + duplexMethod + " no rule", `rule "typo": Routes:`} {
		if !strings.Contains(table, want) {
			t.Errorf("no %q in %s", want, table)
		}
	}
}

func TestMethodWithoutItsSlashMeetsItsRules(t *testing.T) {
	s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: core.ByRoute(), Routes: []string{duplexMethod}}))...)
	s.open().expect(codes.OK, nil)
	if err := s.conn.Invoke(t.Context(), duplexMethod[1:], new(pb.Empty), new(pb.Empty)); err == nil || s.service.calls.Load() != 1 {
		t.Errorf("the handler ran again, with %v", err)
	}
}

func TestUnknownMethodsShareACounter(t *testing.T) {
	proxy := grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return status.Error(codes.NotFound, "") })
	s := start(t, append(limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: core.ByRoute()})), proxy)...)
	for i, want := range []codes.Code{codes.NotFound, codes.ResourceExhausted} {
		if err := s.conn.Invoke(t.Context(), "/made.Up/Name"+strings.Repeat("x", i), new(pb.Empty), new(pb.Empty)); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestKeysFromTheMessage(t *testing.T) {
	named := func(name string) *pb.SimpleRequest {
		return &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Message: name}}
	}
	for name, key := range map[string]core.Key{
		"json":       core.ByJSON("response_status.message"),
		"JSON name":  core.ByJSON("responseStatus.message"),
		"other case": core.ByJSON("ResponseStatus.Message"),
		"body":       core.ByBody(),
		"func": core.KeyFunc(func(r *core.Request) string {
			return grpclimit.Message(r).(*pb.SimpleRequest).GetResponseStatus().GetMessage()
		}),
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: key}))...)
			s.expect(codes.OK, named("ada"))
			s.expect(codes.OK, named("bob"))
			s.expect(codes.ResourceExhausted, named("ada"))
		})
	}
}

func TestJSONKeyIsSharedWithHTTP(t *testing.T) {
	for _, field := range []string{"response_size", "responseSize"} {
		gate := newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: core.ByJSON(field)})
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"`+field+`": 7}`))
		r.Header.Set("Content-Type", "application/json")
		if pass, _ := gate.Enter(t.Context(), &core.Request{HTTP: r}); !pass.Allowed {
			t.Fatal(pass.Err())
		}
		s := start(t, limits(gate)...)
		s.expect(codes.OK, &pb.SimpleRequest{ResponseSize: 8})
		s.expect(codes.ResourceExhausted, &pb.SimpleRequest{ResponseSize: 7})
	}
}

func TestJSONNamesAroundAMapKey(t *testing.T) {
	// The map's key is spelled as a field of its values is.
	interceptor := grpclimit.Unary(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: core.ByJSON("statsPerMethod.rpcsStarted.rpcsStarted")}))
	for i, want := range []codes.Code{codes.OK, codes.OK, codes.ResourceExhausted} {
		message := &pb.LoadBalancerAccumulatedStatsResponse{StatsPerMethod: map[string]*pb.LoadBalancerAccumulatedStatsResponse_MethodStats{
			"rpcsStarted": {RpcsStarted: int32(1 + i%2)},
		}}
		if _, err := interceptor(incoming(), message, &grpc.UnaryServerInfo{FullMethod: unaryMethod}, echo); status.Code(err) != want {
			t.Errorf("call %d: got %v, want %v", i, err, want)
		}
	}
}

func TestBodyKeyOnAStreamIsAClearError(t *testing.T) {
	s := start(t, limits(newGate(t, core.Config{}, core.Rule{Name: "api", Limit: once, Key: core.ByJSON("name")}))...)
	if got := s.open().expect(codes.Internal, nil).Message(); !strings.Contains(got, `rule "api": it reads the body, and a stream has none`) {
		t.Error(got)
	}
}

func TestOtherCodecsAreNeverUnlimited(t *testing.T) {
	for want, rule := range map[string]core.Rule{
		"":                      {Limit: once},
		"is no protocol buffer": {Limit: once, Key: core.ByBody()},
		"size is not known":     {Limit: core.Bandwidth(1000, time.Second)},
		"cost is negative":      {Limit: once, Cost: event.Size},
	} {
		rule.Name = "api"
		interceptor := grpclimit.Unary(newGate(t, core.Config{}, rule))
		_, err := interceptor(incoming(), "text", &grpc.UnaryServerInfo{FullMethod: unaryMethod}, echo)
		if (err == nil) != (want == "") || !strings.Contains(status.Convert(err).Message(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
