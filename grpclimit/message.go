package grpclimit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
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
	// unusable says why no call of this kind can have a body, once a rule has asked.
	unusable error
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

// FieldPath spells a dotted path as the body does, for [core.Gate.ServeRPC].
func (b *body) FieldPath(path string) string {
	m := asProto(b.message)
	if m == nil {
		return path
	}
	names, in := strings.Split(path, "."), m.ProtoReflect().Descriptor()
	// The well-known types have JSON of their own, such as a Struct's free names.
	for i := 0; i < len(names) && in != nil && in.FullName().Parent() != "google.protobuf"; i++ {
		field := fieldNamed(in.Fields(), names[i])
		if field == nil {
			break
		}
		if names[i] = field.TextName(); field.IsMap() {
			i, field = i+1, field.MapValue() // the next name is a key
		}
		in = field.Message()
	}
	return strings.Join(names, ".")
}

// fieldNamed returns the field that has the name in its .proto file, or else in JSON, or nil.
func fieldNamed(fields protoreflect.FieldDescriptors, name string) (found protoreflect.FieldDescriptor) {
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case strings.EqualFold(field.TextName(), name):
			return field
		case strings.EqualFold(field.JSONName(), name):
			found = field
		}
	}
	return found
}

func (b *body) encode() error {
	m := asProto(b.message)
	switch {
	case b.message == nil:
		b.unusable = errors.New(`it reads the body, and a stream has none when it opens; give it the event "message", or leave streams out of its routes`)
		return b.unusable
	case m == nil:
		b.unusable = fmt.Errorf("it reads the body, and a %T is no protocol buffer; use grpclimit.Message in a KeyFunc", b.message)
		return b.unusable
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(m)
	if err != nil {
		return err
	}
	b.json = new(bytes.Buffer)
	return json.Compact(b.json, text) // protojson's spaces differ between builds, and so would a key
}
