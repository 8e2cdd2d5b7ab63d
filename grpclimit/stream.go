package grpclimit

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/sluice/sluice/core"
)

// A stream passes its messages through the gate.
type stream struct {
	grpc.ServerStream
	call *call
	ctx  context.Context
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) SendHeader(md metadata.MD) error {
	// A header is an answer, after which the stream may wait for any time.
	if err := s.call.rpc.Send(func() int64 { return 0 }); err != nil {
		return s.call.status(err)
	}
	s.call.tell(true)
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(message any) error {
	if err := s.refusal(); err != nil {
		return err
	}
	if err := s.call.rpc.Send(func() int64 { return sizeOf(message) }); err != nil {
		return s.call.status(err)
	}
	s.call.tell(true)
	return s.ServerStream.SendMsg(message)
}

func (s *stream) RecvMsg(message any) error {
	if err := s.refusal(); err != nil {
		return err
	}
	var failure error
	read := func() error {
		failure = s.ServerStream.RecvMsg(message)
		return failure
	}
	err := s.call.rpc.Receive(read, func() *core.Request {
		m := s.call.with(message)
		s.call.latest.Store(m)
		return &m.request
	})
	switch {
	case failure != nil:
		return failure
	case err != nil:
		return s.call.status(err)
	}
	s.call.delivered.Store(true)
	return nil
}

// refusal returns the status of a stream that has been refused or has timed out, or nil.
func (s *stream) refusal() error {
	if s.ctx.Err() == nil {
		return nil
	}
	if refused, ok := errors.AsType[*core.RefusedError](context.Cause(s.ctx)); ok {
		return s.call.status(refused)
	}
	return nil
}
