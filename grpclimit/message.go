package grpclimit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// asProto returns message as grpc-go's own codec takes it, or nil.
func asProto(message any) proto.Message {
	switch m := message.(type) {
	case proto.Message:
		return m
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m)
	}
	return nil
}

// sizeOf returns the length of message before compression, or -1 if it is for another codec.
func sizeOf(message any) int64 {
	if m := asProto(message); m != nil {
		return int64(proto.Size(m))
	}
	return -1
}

// A body reads as its message in JSON, which is made only if a rule asks for it.
type body struct {
	message any // nil when a stream opens
	json    *bytes.Buffer
	// mistake says why no call of this kind can have a body, once a rule has asked.
	mistake error
}

func (b *body) Read(p []byte) (int, error) {
	if b.json == nil {
		if err := b.encode(); err != nil {
			return 0, err
		}
	}
	return b.json.Read(p)
}

func (*body) Close() error { return nil }

func (b *body) encode() error {
	m := asProto(b.message)
	switch {
	case b.message == nil:
		b.mistake = errors.New(`it reads the body, and a stream has none when it opens; give it the event "message", or leave streams out of its routes`)
		return b.mistake
	case m == nil:
		b.mistake = fmt.Errorf("it reads the body, and a %T is no protocol buffer; use grpclimit.Message in a KeyFunc", b.message)
		return b.mistake
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return err
	}
	b.json = new(bytes.Buffer)
	return json.Compact(b.json, text) // protojson's spaces differ between builds, and so would a key
}
