package load

import (
	"errors"
	"net/http"
	"strconv"

	"golang.org/x/net/http2"

	"github.com/rollprobe/rollprobe/probe/recording"
)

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

// explain names the error that ended the connection.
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
		stream.status = status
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
