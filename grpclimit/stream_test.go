package grpclimit_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/core"
	"github.com/sluice/sluice/core/event"
	"github.com/sluice/sluice/internal/stores"
)

var messages = []string{core.MessageEvent}

func sized(n int) *pb.StreamingOutputCallRequest {
	return &pb.StreamingOutputCallRequest{Payload: payload(n)}
}

func TestStreamHoldsItsSlot(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		rule := core.Rule{Name: "streams", Limit: core.Concurrency(1)}
		s, replica := start(t, limits(newGate(t, core.Config{Store: open()}, rule))...), start(t, limits(newGate(t, core.Config{Store: open()}, rule))...)
		stream := s.open()
		stream.expect(codes.OK, nil)
		time.Sleep(5 * time.Minute) // longer than a lease
		replica.open().expect(codes.ResourceExhausted, nil)
		stream.finish()

		stream = replica.open()
		stream.expect(codes.OK, nil)
		stream.cancel()
		time.Sleep(time.Second)
		s.open().expect(codes.OK, nil)
	})
}

func TestMessagesAreEvents(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Opener) {
		s := start(t, limits(newGate(t, core.Config{Store: open()},
			core.Rule{Name: "calls", Limit: core.FixedWindow(9, time.Hour)},
			core.Rule{Name: "elsewhere", Events: messages, Routes: []string{"/other.Service/*"}, Limit: once},
			core.Rule{Name: "messages", Events: messages, Routes: []string{"/grpc.testing.TestService/*"}, Limit: core.SlidingWindow(3, time.Minute)}))...)
		s.dial(retrying)
		stream := s.open()
		for range 3 {
			stream.expect(codes.OK, nil)
		}
		if header, _ := stream.Header(); !slices.Equal(header["x-ratelimit-remaining"], []string{"8"}) {
			t.Errorf("the header is %v", header)
		}
		refusal := stream.expect(codes.ResourceExhausted, nil)
		if detail[*errdetails.RetryInfo](refusal) == nil || detail[*errdetails.ErrorInfo](refusal).Metadata["rule"] != "messages" {
			t.Error(refusal.Proto())
		}
		if h := s.expect(codes.OK, nil).header; !slices.Equal(h["x-ratelimit-remaining"], []string{"7"}) {
			t.Errorf("messages have counted as calls: %v", h)
		}

		// A new stream has no new quota. Its handler has had nothing, so the client may retry.
		began := time.Now()
		s.open().expect(codes.OK, nil)
		if took := time.Since(began); took < time.Minute {
			t.Errorf("a new stream got through after %v", took)
		}
	})
}

func TestHandlerCannotHideARefusedMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		statuses := make(chan int, 3)
		s := start(t, limits(newGate(t, core.Config{},
			core.Rule{Name: "calls", Limit: once, Refund: func(status int) bool { statuses <- status; return false }},
			core.Rule{Name: "messages", Events: messages, Limit: once}))...)
		s.dial(retrying)
		stream, err := s.StreamingInputCall(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		for range 3 {
			_ = stream.Send(nil) // the answer has the error
		}
		_, err = stream.CloseAndRecv()
		if got := <-statuses; status.Code(err) != codes.ResourceExhausted || got != 429 || s.service.calls.Load() != 1 {
			t.Errorf("the client got %v and Refund %d, after %d messages", err, got, s.service.calls.Load())
		}
	})
}

func TestRulesForMessages(t *testing.T) {
	named := func(name string, code codes.Code) *pb.StreamingOutputCallRequest {
		return &pb.StreamingOutputCallRequest{ResponseStatus: &pb.EchoStatus{Message: name, Code: int32(code)}}
	}
	for name, c := range map[string]struct {
		rule core.Rule
		test func(*testing.T, *site)
	}{
		"size": {core.Rule{Limit: core.FixedWindow(1000, time.Hour), Cost: event.Size}, func(_ *testing.T, s *site) {
			stream := s.open()
			stream.expect(codes.OK, sized(600))
			stream.expect(codes.OK, sized(300))
			stream.expect(codes.ResourceExhausted, sized(300))
		}},
		"connection": {core.Rule{Limit: once, Key: core.ByConnection()}, func(_ *testing.T, s *site) {
			stream := s.open()
			stream.expect(codes.OK, nil)
			s.open().expect(codes.OK, nil)
			stream.expect(codes.ResourceExhausted, nil)
		}},
		"field": {core.Rule{Limit: once, Key: core.ByJSON("response_status.message")}, func(_ *testing.T, s *site) {
			stream := s.open()
			stream.expect(codes.OK, named("ada", codes.OK))
			stream.expect(codes.OK, named("bob", codes.OK))
			stream.expect(codes.ResourceExhausted, named("ada", codes.OK))
		}},
		"wait": {core.Rule{Limit: core.TokenBucket(1, time.Second), Wait: time.Minute}, func(t *testing.T, s *site) {
			stream, began := s.open(), time.Now()
			for range 4 {
				stream.expect(codes.OK, nil)
			}
			if took := time.Since(began); took != 3*time.Second {
				t.Errorf("four messages took %v", took)
			}
		}},
		"refund": {core.Rule{Limit: once, Refund: core.Succeeded}, func(_ *testing.T, s *site) {
			stream := s.open()
			stream.expect(codes.OK, nil)
			stream.expect(codes.OK, nil)
			stream.expect(codes.NotFound, named("", codes.NotFound))
			s.open().expect(codes.ResourceExhausted, nil)
		}},
		"slot": {core.Rule{Limit: core.Concurrency(1)}, func(_ *testing.T, s *site) {
			s.service.work = func(context.Context) error { time.Sleep(time.Second); return nil }
			busy := s.open()
			_ = busy.Send(nil)
			time.Sleep(time.Millisecond)
			s.open().expect(codes.ResourceExhausted, nil)
			time.Sleep(time.Second)
			s.open().expect(codes.OK, nil)
		}},
		"timeout": {core.Rule{Limit: core.Concurrency(1), Timeout: time.Second}, func(_ *testing.T, s *site) {
			slow := make(chan bool, 1)
			s.service.work = func(ctx context.Context) error {
				if <-slow {
					<-ctx.Done()
				}
				return nil
			}
			stream := s.open()
			slow <- false
			stream.expect(codes.OK, nil)
			time.Sleep(time.Minute) // waiting for a message is no part of one
			slow <- false
			stream.expect(codes.OK, nil)
			slow <- true
			stream.expect(codes.DeadlineExceeded, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				c.rule.Name, c.rule.Events = "messages", messages
				c.test(t, start(t, limits(newGate(t, core.Config{Store: open()}, c.rule))...))
			})
		})
	}
}

func TestOpenStreamFollowsTheRules(t *testing.T) {
	gate := newGate(t, core.Config{})
	stream := start(t, limits(gate)...).open()
	stream.expect(codes.OK, nil)
	if err := gate.Update(core.Policy{Rules: []core.Rule{{Name: "messages", Events: messages, Limit: once}}}); err != nil {
		t.Fatal(err)
	}
	stream.expect(codes.OK, nil)
	stream.expect(codes.ResourceExhausted, nil)
}

func TestBandwidth(t *testing.T) {
	const rate = 100_000
	down, up := core.Bandwidth(rate, time.Second), core.Bandwidth(rate, time.Second).Upload()
	duplex := func(s *site) {
		stream := s.open()
		for range 10 {
			stream.expect(codes.OK, sized(rate))
		}
	}
	for name, c := range map[string]struct {
		rule core.Rule
		send func(*site)
	}{
		"reply":           {core.Rule{Limit: down}, func(s *site) { s.expect(codes.OK, &pb.SimpleRequest{ResponseSize: 10 * rate}) }},
		"request":         {core.Rule{Limit: up}, func(s *site) { s.expect(codes.OK, &pb.SimpleRequest{Payload: payload(10 * rate)}) }},
		"sent":            {core.Rule{Limit: down}, duplex},
		"received":        {core.Rule{Limit: up}, duplex},
		"received events": {core.Rule{Limit: down, Events: messages}, duplex},
	} {
		t.Run(name, func(t *testing.T) {
			stores.Each(t, func(t *testing.T, open stores.Opener) {
				c.rule.Name = "bytes"
				gate := newGate(t, core.Config{Store: open()}, c.rule)
				s, began := start(t, limits(gate, gate)...), time.Now()
				c.send(s)
				if took := time.Since(began); took < 8900*time.Millisecond || took > 10200*time.Millisecond {
					t.Errorf("ten seconds' bytes took %v", took)
				}
			})
		})
	}
}

func TestAHeaderIsAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive().Max(10)})
		subscribe := func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			err := stream.SendHeader(nil)
			<-stream.Context().Done()
			return err
		}
		s := start(t, append(limits(gate), grpc.ChainStreamInterceptor(subscribe))...)
		for range 100 {
			s.open()
			synctest.Wait()
		}
		s.expect(codes.OK, nil)
		if stats := gate.Limiter().Stats().Rules[0]; stats.Slots != 0 || len(stats.Adaptive.Shed) > 0 {
			t.Errorf("got %+v, %+v", stats, stats.Adaptive)
		}
	})
}

func TestIdleStreamsAreNoLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate(t, core.Config{}, core.Rule{Name: "overload", Limit: core.Adaptive()})
		s := start(t, limits(gate)...)
		for i := range 200 { // half have been answered, and half wait for their first message
			if stream := s.open(); i%2 == 0 {
				stream.expect(codes.OK, nil)
			}
			synctest.Wait()
		}
		began := time.Now()
		s.expect(codes.OK, nil)
		if stats := gate.Limiter().Stats().Rules[0]; time.Since(began) > 0 || stats.Slots != 100 || len(stats.Adaptive.Shed) > 0 {
			t.Errorf("after %v: %+v, %+v", time.Since(began), stats, stats.Adaptive)
		}
	})
}
