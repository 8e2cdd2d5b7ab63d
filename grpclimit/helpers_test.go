package grpclimit_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/grpclimit"
)

const (
	unaryMethod  = "/grpc.testing.TestService/UnaryCall"
	duplexMethod = "/grpc.testing.TestService/FullDuplexCall"
)

// A service answers with the code and the size that a request asks for.
type service struct {
	pb.UnimplementedTestServiceServer
	work  func(context.Context) error // for each message, unless it is nil
	calls atomic.Int64
}

func (s *service) do(ctx context.Context, wanted *pb.EchoStatus) error {
	s.calls.Add(1)
	if s.work != nil {
		if err := s.work(ctx); err != nil {
			return err
		}
	}
	return status.Error(codes.Code(wanted.GetCode()), "as asked")
}

func (s *service) EmptyCall(ctx context.Context, _ *pb.Empty) (*pb.Empty, error) {
	return new(pb.Empty), s.do(ctx, nil)
}

func (s *service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: payload(int(r.ResponseSize))}, s.do(ctx, r.ResponseStatus)
}

func (s *service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = s.do(stream.Context(), r.ResponseStatus)
		}
		if err == nil {
			err = stream.Send(&pb.StreamingOutputCallResponse{Payload: r.Payload})
		}
		if err != nil {
			return err
		}
	}
}

// StreamingInputCall takes any error for the end of the stream.
func (s *service) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return nil
		}
		s.calls.Add(1)
	}
}

func payload(size int) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

func failing(code codes.Code) *pb.SimpleRequest {
	return &pb.SimpleRequest{ResponseStatus: &pb.EchoStatus{Code: int32(code)}}
}

func newGate(t testing.TB, config core.Config, rules ...core.Rule) *core.Gate {
	t.Helper()
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	limiter, err := core.New(config)
	if err != nil {
		t.Fatal(err)
	}
	return anotherGate(t, limiter, rules...)
}

func anotherGate(t testing.TB, limiter *core.Limiter, rules ...core.Rule) *core.Gate {
	t.Helper()
	gate, err := limiter.Gate(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

// limits returns the options for a server with the gates, outermost first.
func limits(gates ...*core.Gate) (options []grpc.ServerOption) {
	for _, gate := range gates {
		options = append(options, grpc.ChainUnaryInterceptor(grpclimit.Unary(gate)), grpc.ChainStreamInterceptor(grpclimit.Stream(gate)))
	}
	return options
}

// A pipe is a listener in memory, which works in a bubble. Its clients are at peer.
type pipe struct {
	*bufconn.Listener
	peer net.Addr
}

type pipeConn struct {
	net.Conn
	peer net.Addr
}

func (p pipe) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	return pipeConn{conn, p.peer}, err
}

func (c pipeConn) RemoteAddr() net.Addr { return c.peer }

// A site is a server and a client of it.
type site struct {
	pb.TestServiceClient
	t       *testing.T
	service *service
	server  *grpc.Server
	pipe    pipe
	conn    *grpc.ClientConn
}

func start(t *testing.T, options ...grpc.ServerOption) *site {
	return startAt(t, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 4000}, options...)
}

func startAt(t *testing.T, peer net.Addr, options ...grpc.ServerOption) *site {
	s := &site{t: t, service: new(service), server: grpc.NewServer(options...), pipe: pipe{bufconn.Listen(1 << 20), peer}}
	pb.RegisterTestServiceServer(s.server, s.service)
	go func() { _ = s.server.Serve(s.pipe) }()
	t.Cleanup(s.server.Stop)
	s.dial()
	return s
}

// dial replaces the client.
func (s *site) dial(options ...grpc.DialOption) {
	conn, err := grpc.NewClient("passthrough:///api.test", append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.pipe.DialContext(ctx) }),
	}, options...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	s.conn, s.TestServiceClient = conn, pb.NewTestServiceClient(conn)
}

type answer struct {
	*status.Status
	header, trailer metadata.MD
}

func (a answer) pushback() string { return strings.Join(a.trailer["grpc-retry-pushback-ms"], ",") }

func (s *site) call(ctx context.Context, r *pb.SimpleRequest) (a answer) {
	_, err := s.UnaryCall(ctx, r, grpc.Header(&a.header), grpc.Trailer(&a.trailer))
	a.Status = status.Convert(err)
	return a
}

// expect makes a unary call with the metadata, which must end with the code.
func (s *site) expect(want codes.Code, r *pb.SimpleRequest, pairs ...string) answer {
	s.t.Helper()
	a := s.call(metadata.AppendToOutgoingContext(s.t.Context(), pairs...), r)
	if a.Code() != want {
		s.t.Fatalf("got %v, want %v", a.Err(), want)
	}
	return a
}

type duplex struct {
	pb.TestService_FullDuplexCallClient
	t      *testing.T
	cancel context.CancelFunc
}

func (s *site) open() duplex {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	stream, err := s.FullDuplexCall(ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	return duplex{stream, s.t, cancel}
}

// expect sends a message, which must be echoed or else end the stream with the code.
func (d duplex) expect(want codes.Code, r *pb.StreamingOutputCallRequest) *status.Status {
	d.t.Helper()
	_ = d.Send(r) // Recv has the error
	_, err := d.Recv()
	if status.Code(err) != want {
		d.t.Fatalf("got %v, want %v", err, want)
	}
	return status.Convert(err)
}

func (d duplex) finish() {
	d.t.Helper()
	_ = d.CloseSend()
	if _, err := d.Recv(); !errors.Is(err, io.EOF) {
		d.t.Fatalf("the stream ended with %v", err)
	}
}

func detail[T any](s *status.Status) (found T) {
	for _, d := range s.Details() {
		if d, ok := d.(T); ok {
			return d
		}
	}
	return found
}
