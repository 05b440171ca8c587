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
	head := encodeH2Head(request, o)
	return &sessionTransport[*h2Session]{h2PoolFor(c, o), func(s *h2Session, r *recording.Request, seq string, deadline time.Time) error {
		body := bodySearch{want: c.wantBody}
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
		}
		return c.checkResponse(r, &got.response, &body, seq)
	}}, nil
}

// h2PoolFor makes the targets at one origin share their connections, as a real client's requests do.
func h2PoolFor(c *Client, o *origin) *sessionPool[*h2Session] {
	pool := sharedPool(o, func() *sessionPool[*h2Session] {
		return newSessionPool(c, o, func(_ *recording.Request, cn *conn, deadline time.Time, closeConn func(bool)) (*h2Session, error) {
			return openH2(&c.config, cn, o.tls, deadline, closeConn)
		})
	})
	pool.addTarget()
	return pool
}

// hopHeaders are forbidden in HTTP/2, or have a pseudo-header there.
var hopHeaders = []string{"connection", "host", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"}

// encodeH2Head leaves HPACK's table unused, so that one encoding serves every connection.
func encodeH2Head(request *http.Request, o *origin) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	add := func(name, value string) {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true}) // a buffer takes every write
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

// appendH2Seq adds the request's number as a literal field. Both lengths fit in one byte.
func appendH2Seq(block []byte, seq string) []byte {
	block = append(append(block, 0, byte(len(seqHeader))), strings.ToLower(seqHeader)...)
	return append(append(block, byte(len(seq))), seq...)
}

type h2Response struct {
	response
	length, contentType, grpcStatus string
}

func (a *h2Response) keep(fields []hpack.HeaderField, podHeader string) {
	for _, field := range fields {
		keep := func(into *string) { *into = strings.Clone(truncate(field.Value)) }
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
