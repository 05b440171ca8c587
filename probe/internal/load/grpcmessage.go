package load

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// grpcMessage is a call's message. One that is given as JSON is encoded at the first call,
// by the schema that the server's reflection service gives.
type grpcMessage struct {
	encoded atomic.Pointer[encodedMessage]

	text            []byte
	service, method string
	// reflection has the encoded request headers for each version of the reflection service.
	reflection [][]byte
	// fetching is a lock, so that one call at a time fetches the schema.
	fetching chan struct{}
}

type encodedMessage struct {
	framed []byte
	err    error
}

var (
	errNoReflection = &failure{name: recording.NoReflection, own: true}
	errBadMessage   = &failure{name: recording.BadMessage, own: true}
)

func newGRPCMessage(request *http.Request, o *origin, body []byte) (*grpcMessage, error) {
	m := &grpcMessage{text: body, fetching: make(chan struct{}, 1)}
	var fields map[string]json.RawMessage
	var service string
	switch isJSON := json.Unmarshal(body, &fields) == nil && fields != nil; {
	case !isJSON && (bytes.HasPrefix(body, []byte("{")) || !eachField(body, func(protowire.Number, protowire.Type, []byte) {})):
		return nil, errors.New("the gRPC message is neither a JSON object nor serialized protobuf: correct --body")
	case !isJSON:
		m.encoded.Store(&encodedMessage{framed: frameGRPC(body)})
	case len(fields) == 0:
		m.encoded.Store(&encodedMessage{framed: frameGRPC(nil)})
	case request.URL.Path == recording.HealthCheck:
		if len(fields) > 1 || json.Unmarshal(fields["service"], &service) != nil {
			return nil, errors.New(`the health check takes only {"service": "NAME"}: correct --body, or name a method with --path`)
		}
		m.encoded.Store(&encodedMessage{framed: frameGRPC(stringField(1, service))})
	}
	m.service, m.method, _ = strings.Cut(request.URL.Path[1:], "/")
	for _, version := range []string{"v1", "v1alpha"} {
		fetching := request.Clone(request.Context())
		fetching.URL.Path = "/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo"
		m.reflection = append(m.reflection, encodeH2Head(fetching, o))
	}
	return m, nil
}

func frameGRPC(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

func stringField(number protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func (m *grpcMessage) framed(s *h2Session, deadline time.Time) ([]byte, error) {
	if known := m.encoded.Load(); known != nil {
		return known.framed, known.err
	}
	select {
	case m.fetching <- struct{}{}:
		defer func() { <-m.fetching }()
	case <-time.After(time.Until(deadline)):
		return nil, os.ErrDeadlineExceeded
	}
	if known := m.encoded.Load(); known != nil {
		return known.framed, known.err
	}
	var message []byte
	files, err := m.fetchSchema(s, deadline)
	if err == nil {
		message, err = m.encode(files)
	}
	// Cache a result or the user's mistake. After a network error, the next call tries again.
	if mistake, is := errors.AsType[*failure](err); err == nil || is && mistake.own {
		m.encoded.Store(&encodedMessage{frameGRPC(message), err})
	}
	return frameGRPC(message), err
}

// fetchSchema returns the file that defines the service, and those that it imports.
func (m *grpcMessage) fetchSchema(s *h2Session, deadline time.Time) (*descriptorpb.FileDescriptorSet, error) {
	const largest, symbolField, filesField, grpcUnavailable = 8 << 20, 4, 4, 14
	for _, head := range m.reflection {
		body := grpcBody{limit: largest}
		got, err := s.roundTrip(head, "", frameGRPC(stringField(symbolField, m.service)), &body, deadline)
		if err != nil {
			return nil, err
		}
		code, err := grpcCodeOf(got)
		switch {
		case got.status >= http.StatusInternalServerError && err != nil:
			return nil, err
		case code == grpcUnavailable:
			return nil, &failure{name: "grpc-" + grpcCodes[code], detail: "the reflection service gave this"}
		case err != nil || code != grpcOK || !body.isOneMessage():
			continue
		}
		// The response's list of serialized files has the same encoding as a FileDescriptorSet.
		files := &descriptorpb.FileDescriptorSet{}
		eachField(body.start[grpcPrefix:], func(number protowire.Number, _ protowire.Type, value []byte) {
			if number == filesField {
				err = proto.Unmarshal(value, files)
			}
		})
		if err == nil {
			return files, nil
		}
	}
	return nil, errNoReflection
}

func (m *grpcMessage) encode(set *descriptorpb.FileDescriptorSet) ([]byte, error) {
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(set)
	if err != nil {
		return nil, errNoReflection
	}
	found, _ := files.FindDescriptorByName(protoreflect.FullName(m.service + "." + m.method))
	method, is := found.(protoreflect.MethodDescriptor)
	if !is || method.Input().IsPlaceholder() {
		return nil, errNoReflection
	}
	message := dynamicpb.NewMessage(method.Input())
	if err := (protojson.UnmarshalOptions{Resolver: dynamicpb.NewTypes(files)}).Unmarshal(m.text, message); err != nil {
		return nil, errBadMessage // the error quotes the message
	}
	return proto.Marshal(message)
}
