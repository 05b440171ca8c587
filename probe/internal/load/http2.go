package load

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/rollprobe/rollprobe/probe/recording"
)

var http2Protocol = Protocol{
	Schemes: []string{"h2", "h2c"}, tlsScheme: "h2", Alias: "http2", synonyms: map[string]string{"kubernetes.io/h2c": "h2c"},
	NoteIfInferred: true, isSafe: hasSafeMethod, newTransport: newHTTP2Transport,
}

func newHTTP2Transport(c *Client, o *origin, target vegeta.Target) (transport, error) {
	request, err := newHTTPRequest(target)
	if err != nil {
		return nil, err
	}
	if len(target.Body) > 0 {
		request.Header.Set("Content-Length", strconv.Itoa(len(target.Body)))
	}
	head := c.config.Marking.h2Head(request, o)
	return &sessionTransport[*h2Session]{h2PoolFor(c, o), func(s *h2Session, r *recording.Request, seq string, deadline time.Time) error {
		body := bodySearch{want: c.wantBody}
		got, err := s.roundTrip(head(seq), seq, target.Body, &body, deadline)
		r.BytesOut, r.BytesIn = uint64(len(target.Body)), body.size
		got.note(c, r, err)
		promised, _ := strconv.ParseUint(got.length, 10, 64)
		switch bodiless := request.Method == http.MethodHead || got.status == http.StatusNoContent || got.status == http.StatusNotModified; {
		case err != nil:
			return err
		case body.size < promised && !bodiless:
			r.Stage = recording.Reading
			return &failure{name: recording.Truncated, detail: "the stream ended short of its Content-Length"}
		}
		return c.checkResponse(r, &got.response, &body, seq)
	}}, nil
}

// h2PoolFor makes the targets at one origin share their connections, as a real client's requests do.
func h2PoolFor(c *Client, o *origin) *sessionPool[*h2Session] {
	pool := sharedPool(o, func() *sessionPool[*h2Session] {
		return newSessionPool(c, o, func(_ *recording.Request, _ string, cn *conn, deadline time.Time, closeConn func(bool)) (*h2Session, error) {
			return openH2(&c.config, cn, o.tls, deadline, closeConn)
		})
	})
	pool.addTarget()
	return pool
}

// hopHeaders are forbidden in HTTP/2, or have a pseudo-header there.
var hopHeaders = []string{"connection", "host", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}

// encodeH2Head leaves HPACK's table unused, so that one encoding serves every connection.
func encodeH2Head(request *http.Request, o *origin, except ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	add := func(name, value string) {
		if !slices.Contains(except, name) {
			_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true}) // a buffer takes every write
		}
	}
	add(":method", request.Method)
	add(":scheme", map[bool]string{false: "http", true: "https"}[o.tls != nil])
	add(":authority", cmp.Or(request.Host, request.URL.Host))
	add(":path", request.URL.RequestURI())
	for name, values := range request.Header {
		for _, value := range values {
			if name := strings.ToLower(name); !slices.Contains(hopHeaders, name) {
				add(name, value)
			}
		}
	}
	return block.Bytes()
}

type h2Response struct {
	response
	length, contentType, grpcStatus string
}

func (a *h2Response) keep(fields []hpack.HeaderField, podHeader string) {
	for _, field := range fields {
		keep := func(into *string) { *into = strings.Clone(truncate(field.Value)) }
		a.noteAuthor([]byte(field.Name), []byte(field.Value))
		switch a.addName([]byte(field.Name)); field.Name {
		case "location":
			keep(&a.location)
		case "content-length":
			keep(&a.length)
		case "content-type":
			keep(&a.contentType)
		case "grpc-status":
			keep(&a.grpcStatus)
		case "grpc-message": // Envoy puts the text of its error page here
			if field.Value != "" {
				a.page = new(pageStart(truncate(field.Value)))
			}
		case "x-powered-by":
			keep(&a.software)
		}
		if strings.EqualFold(field.Name, podHeader) {
			keep(&a.pod)
		}
	}
}

// note records in r how far the response got, and which pod sent it.
func (a *h2Response) note(c *Client, r *recording.Request, err error) {
	r.Status, r.Pod = a.status, a.pod
	switch {
	case err == nil:
		r.Stage = recording.Answered
	case a.status != 0:
		r.Stage = recording.Reading
	}
	c.noteSoftware(a.software)
}

// read runs for the life of the connection, and then fails the streams that are left.
func (s *h2Session) read() {
	var err error
	for err == nil {
		err = s.readFrame()
	}
	err = s.explain(err)
	s.update(func() {
		s.readErr = err
		s.drain(sessionEnd{cut: true})
		for _, stream := range s.streams {
			s.end(stream, err, true)
		}
	})
}

func (s *h2Session) explain(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err = connError(err, s.writeErr)
	_, brokenConn := errors.AsType[http2.ConnectionError](err)
	_, brokenStream := errors.AsType[http2.StreamError](err)
	switch {
	case brokenConn, brokenStream, errors.Is(err, http2.ErrFrameTooLarge):
		return malformed("the server broke the rules of HTTP/2, or its headers are over 256 KiB")
	case s.goAway == nil:
		return err
	case *s.goAway != http2.ErrCodeNo:
		return &failure{name: recording.H2GoAway, detail: "the server ended the connection with " + h2CodeName(*s.goAway)}
	}
	return &failure{cause: err, detail: recording.AfterGoAway}
}

func h2CodeName(code http2.ErrCode) string {
	if code > http2.ErrCodeHTTP11Required {
		return "an unknown code"
	}
	return code.String()
}

func (s *h2Session) readFrame() error {
	frame, err := s.framer.ReadFrame()
	if bad, is := errors.AsType[http2.StreamError](err); is {
		s.onStream(bad.StreamID, func(stream *h2Stream) { s.end(stream, malformed("the answer's headers are not valid"), false) })
		return nil
	}
	if err != nil {
		return err
	}
	switch frame := frame.(type) {
	case *http2.MetaHeadersFrame:
		s.onStream(frame.StreamID, func(stream *h2Stream) { s.readHeaders(stream, frame) })
	case *http2.DataFrame:
		s.readData(frame)
	case *http2.RSTStreamFrame:
		s.onStream(frame.StreamID, func(stream *h2Stream) {
			if frame.ErrCode == http2.ErrCodeRefusedStream && stream.status == 0 {
				s.end(stream, errNotProcessed, true)
				return
			}
			s.end(stream, &failure{name: recording.H2Reset, detail: "the server reset the stream with " + h2CodeName(frame.ErrCode)}, true)
		})
	case *http2.GoAwayFrame:
		s.update(func() { s.readGoAway(frame) })
	case *http2.PingFrame:
		if !frame.IsAck() {
			s.write(func() { _ = s.framer.WritePing(true, frame.Data) })
		}
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			err = frame.ForeachSetting(s.readSetting)
			s.write(func() { _ = s.framer.WriteSettingsAck() })
		}
	case *http2.WindowUpdateFrame:
		s.readWindow(frame)
	case *http2.PushPromiseFrame:
		err = http2.ConnectionError(http2.ErrCodeProtocol)
	}
	return err
}

// onStream calls handle with mu held, unless the stream has ended.
func (s *h2Session) onStream(id uint32, handle func(*h2Stream)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stream := s.streams[id]; stream != nil {
		handle(stream)
	}
}

func (s *h2Session) readHeaders(stream *h2Stream, frame *http2.MetaHeadersFrame) {
	status := stream.status // trailers have none of their own
	if status == 0 {
		status, _ = strconv.Atoi(frame.PseudoValue("status")) // an error gives a number that is out of range
	}
	switch {
	case frame.Truncated:
		s.end(stream, malformed("the headers are over 256 KiB"), false)
	case status < http.StatusContinue, status > 999, status < http.StatusOK && frame.StreamEnded():
		s.end(stream, malformed("the answer has no valid status"), false)
	case status >= http.StatusOK:
		if stream.status == 0 {
			stream.status = status
			stream.body = stream.keepPage(stream.body)
		}
		if stream.keep(frame.RegularFields(), s.config.PodHeader); frame.StreamEnded() {
			s.end(stream, nil, false)
		}
	}
}

func (s *h2Session) readData(frame *http2.DataFrame) {
	var widen uint32
	s.onStream(frame.StreamID, func(stream *h2Stream) {
		if stream.status == 0 {
			s.end(stream, malformed("the body came before the headers"), false)
			return
		}
		_, _ = stream.body.Write(frame.Data()) // it only counts and searches
		if stream.unacknowledged += frame.Length; frame.StreamEnded() {
			s.end(stream, nil, false)
		} else if stream.unacknowledged > h2Window/2 {
			widen, stream.unacknowledged = stream.unacknowledged, 0
		}
	})
	if widen > 0 {
		s.write(func() { _ = s.framer.WriteWindowUpdate(frame.StreamID, widen) })
	}
	if s.unacknowledged += frame.Length; s.unacknowledged > h2Window/2 {
		s.write(func() { _ = s.framer.WriteWindowUpdate(0, s.unacknowledged) })
		s.unacknowledged = 0
	}
}

// readGoAway fails the streams after the frame's last one. Earlier ones may still be answered. The caller holds mu.
func (s *h2Session) readGoAway(frame *http2.GoAwayFrame) {
	s.goAway = new(frame.ErrCode)
	s.drain(sessionEnd{closed: frame.ErrCode == http2.ErrCodeNo, cut: frame.ErrCode != http2.ErrCodeNo})
	for id, stream := range s.streams {
		if id > frame.LastStreamID && stream.status == 0 {
			s.end(stream, errNotProcessed, true)
		}
	}
}

func (s *h2Session) readSetting(setting http2.Setting) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch value := int64(setting.Val); setting.ID {
	case http2.SettingMaxConcurrentStreams:
		s.maxStreams = value
	case http2.SettingInitialWindowSize:
		for _, stream := range s.streams {
			stream.window += value - s.streamWindow
		}
		s.streamWindow = value
		s.changed.Broadcast()
	}
	return setting.Valid()
}

func (s *h2Session) readWindow(frame *http2.WindowUpdateFrame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if frame.StreamID == 0 {
		s.window += int64(frame.Increment)
	} else if stream := s.streams[frame.StreamID]; stream != nil {
		stream.window += int64(frame.Increment)
	}
	s.changed.Broadcast()
}
