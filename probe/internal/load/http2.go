package load

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"
	"golang.org/x/net/http2/hpack"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// h2Carrier sends one target's requests as HTTP/2 streams.
type h2Carrier struct {
	*keeper[*h2Session]
	// call sends one request and judges its answer. With an empty seq it is no part of the load.
	call func(s *h2Session, r *recording.Request, seq string, deadline time.Time) error
}

func carryHTTP2(c *Client, o *origin, target vegeta.Target) (carrier, error) {
	request, err := target.Request()
	if err != nil {
		return nil, err
	}
	if len(target.Body) > 0 {
		request.Header.Set("Content-Length", strconv.Itoa(len(target.Body)))
	}
	head := encodeH2Head(request, o)
	return &h2Carrier{h2KeeperFor(c, o), func(s *h2Session, r *recording.Request, seq string, deadline time.Time) error {
		body := bodySearch{want: []byte(c.config.ExpectBody)}
		got, err := s.roundTrip(head, seq, target.Body, &body, deadline)
		r.BytesOut, r.BytesIn = uint64(len(target.Body)), body.size
		got.note(c, r, err)
		promised, _ := strconv.ParseUint(got.length, 10, 64)
		switch bodiless := request.Method == http.MethodHead || got.status == http.StatusNoContent || got.status == http.StatusNotModified; {
		case err != nil:
			return err
		case body.size < promised && !bodiless:
			r.Stage = recording.Reading
			return &failure{name: recording.Truncated, detail: "the stream ended short of its Content-Length"}
		case !c.config.expects(got.status):
			return badStatus(got.status, "")
		case len(body.want) > 0 && !body.found:
			return errBodyLacksText
		case seq != "":
			c.noteForm(r, got.answerForm)
		}
		return nil
	}}, nil
}

// h2KeeperFor lets the targets at one origin share their connections, as a real client's requests do.
func h2KeeperFor(c *Client, o *origin) (k *keeper[*h2Session]) {
	for _, earlier := range slices.Backward(c.targets) {
		if shared, is := earlier.carrier.(*h2Carrier); is && shared.origin == o {
			k = shared.keeper
			break
		}
	}
	if k == nil {
		secured := offering(o.tls, "h2")
		k = newKeeper(c, o, func(_ *recording.Request, link *conn, deadline time.Time, hangUp func(bool)) (*h2Session, error) {
			return openH2(&c.config, link, secured, deadline, hangUp)
		})
	}
	k.addTarget()
	return k
}

func (h *h2Carrier) send(r recording.Request, report func(recording.Request)) {
	h.keeper.send(r, report, func(s *h2Session, r *recording.Request, deadline time.Time) error {
		return h.call(s, r, strconv.FormatUint(r.Seq, 10), deadline)
	})
}

func (h *h2Carrier) ask(r *recording.Request, link *conn, deadline time.Time) {
	h.keeper.ask(r, link, deadline, func(s *h2Session, r *recording.Request, deadline time.Time) error {
		return h.call(s, r, "", deadline)
	})
}

// hopHeaders are forbidden in HTTP/2, or have a pseudo-header there.
var hopHeaders = []string{"connection", "host", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}

// encodeH2Head leaves HPACK's table unused, so that one encoding serves every connection.
func encodeH2Head(request *http.Request, o *origin) []byte {
	addDefaultHeaders(request)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	add := func(name, value string) {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true}) // a buffer takes every write
	}
	add(":method", request.Method)
	add(":scheme", map[bool]string{false: "http", true: "https"}[o.tls != nil])
	add(":authority", cmp.Or(request.Host, request.URL.Host))
	add(":path", strings.ReplaceAll(request.URL.RequestURI(), " ", "%20"))
	for name, values := range request.Header {
		for _, value := range values {
			if name := strings.ToLower(name); !slices.Contains(hopHeaders, name) {
				add(name, value)
			}
		}
	}
	return block.Bytes()
}

// appendH2Seq adds the request's number as a literal field. Both lengths fit in one byte.
func appendH2Seq(block []byte, seq string) []byte {
	block = append(append(block, 0, byte(len(seqHeader))), strings.ToLower(seqHeader)...)
	return append(append(block, byte(len(seq))), seq...)
}

// h2Answer is all that is kept of an answer's headers and trailers.
type h2Answer struct {
	status                                         int
	length, contentType, grpcStatus, pod, software string
	answerForm
}

func (a *h2Answer) keep(fields []hpack.HeaderField, podHeader string) {
	for _, field := range fields {
		keep := func(into *string) { *into = strings.Clone(clip(field.Value)) }
		switch a.addName([]byte(field.Name)); field.Name {
		case "location":
			keep(&a.location)
		case "content-length":
			keep(&a.length)
		case "content-type":
			keep(&a.contentType)
		case "grpc-status":
			keep(&a.grpcStatus)
		case "x-powered-by":
			keep(&a.software)
		}
		if strings.EqualFold(field.Name, podHeader) {
			keep(&a.pod)
		}
	}
}

// note records how far the answer got, and who gave it.
func (a *h2Answer) note(c *Client, r *recording.Request, err error) {
	r.Status, r.Pod = a.status, a.pod
	switch {
	case err == nil:
		r.Stage = recording.Answered
	case a.status != 0:
		r.Stage = recording.Reading
	}
	c.noteSoftware(a.software)
}
