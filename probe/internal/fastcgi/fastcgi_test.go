package fastcgi

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func sampleAnswer() []byte {
	answer := appendRecord(nil, typeStdout, []byte("hel"))
	answer = appendRecord(answer, typeStderr, bytes.Repeat([]byte("!"), 2*maxStderr))
	answer = appendRecord(answer, typeStdout, []byte("lo"))
	return appendRecord(answer, typeEndRequest, make([]byte, 8))
}

func responseFrom(source io.Reader) *Response { return &Response{source: source} }

func TestOnlyEndRequestEndsAnAnswer(t *testing.T) {
	answer := sampleAnswer()
	for cut := range answer {
		if _, err := io.ReadAll(responseFrom(bytes.NewReader(answer[:cut]))); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("cut at %d: got %v, want an unexpected end", cut, err)
		}
	}
	source := bytes.NewReader(append(answer, "next"...))
	if got, err := io.ReadAll(responseFrom(source)); string(got) != "hello" || err != nil || source.Len() != len("next") {
		t.Errorf("got %q, %v with %d bytes left, want hello and the next answer unread", got, err, source.Len())
	}
}

func TestNoPairIsSplitOverRecords(t *testing.T) {
	long := strings.Repeat("x", 40_000)
	want := appendRecord(appendRecord(nil, typeParams, appendPair(nil, "A", long)), typeParams, appendPair(nil, "B", long))
	if got, err := EncodeParams(map[string]string{"A": long, "B": long}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes and %v, want a record for each pair", len(got), err)
	}
	if _, err := EncodeParams(map[string]string{"A": long + long}); err == nil {
		t.Error("a pair too long for a record was accepted")
	}
}

func FuzzResponse(f *testing.F) {
	f.Add(sampleAnswer())
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		response := responseFrom(bytes.NewReader(data))
		whole, err := io.ReadAll(response)
		piecemeal, otherErr := io.ReadAll(responseFrom(iotest.OneByteReader(bytes.NewReader(data))))
		if !bytes.Equal(whole, piecemeal) || (err == nil) != (otherErr == nil) || len(response.Stderr) > maxStderr {
			t.Errorf("got %q, %v at once and %q, %v byte by byte, with %d bytes of stderr", whole, err, piecemeal, otherErr, len(response.Stderr))
		}
	})
}
