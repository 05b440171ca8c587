package load

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
)

// Marking says how the load's requests are marked, so that they can be found in a proxy's log. Checks never are.
type Marking struct {
	// Marker is the run's id. A request carries it, a hyphen and its own number. With none, nothing is marked.
	Marker string
	// InQuery adds a query parameter, which every default log format keeps. InAgent adds to rollprobe's own User-Agent.
	InQuery, InAgent bool
}

const userAgent = "rollprobe"

// Renew chooses the Marker of one run, and returns it. It stays empty if there is nowhere to put it.
func (m *Marking) Renew() string {
	if m.InQuery || m.InAgent {
		m.Marker = strings.ToLower(rand.Text()[:8])
	}
	return m.Marker
}

// mark returns a copy of request with its marks, each at the end of its field. With an empty seq they lack their number.
func (m Marking) mark(request *http.Request, seq string) *http.Request {
	if m.Marker == "" {
		return request
	}
	marked, token := request.Clone(request.Context()), m.Marker+"-"+seq
	if m.InQuery {
		marked.URL.RawQuery = strings.TrimPrefix(marked.URL.RawQuery+"&rollprobe="+token, "&")
	}
	if m.InAgent && marked.Header.Get("User-Agent") == userAgent {
		marked.Header.Set("User-Agent", userAgent+" "+token)
	}
	return marked
}

// split cuts the text of a marked request wherever its number belongs.
func (m Marking) split(text []byte) [][]byte {
	if m.Marker == "" {
		return [][]byte{text}
	}
	return bytes.SplitAfter(text, []byte(m.Marker+"-"))
}

// h2Head returns a request's header block, marked unless seq is empty.
type h2Head func(seq string) []byte

func (m Marking) h2Head(request *http.Request, o *origin) h2Head {
	plain, marked := encodeH2Head(request, o), m.mark(request, "")
	path, agent := marked.URL.RequestURI(), marked.Header.Get("User-Agent")
	inPath, inAgent := path != request.URL.RequestURI(), agent != request.Header.Get("User-Agent")
	var varying []string
	if inPath {
		varying = append(varying, ":path")
	}
	if inAgent {
		varying = append(varying, "user-agent")
	}
	if varying == nil {
		return func(string) []byte { return plain }
	}
	rest := encodeH2Head(request, o, varying...)
	return func(seq string) (block []byte) {
		if seq == "" {
			return plain
		}
		const roomForMarks = 128
		if block = slices.Grow(block, len(plain)+roomForMarks); inPath {
			block = appendH2Field(block, ":path", path, seq) // pseudo-headers come first, in any order
		}
		if block = append(block, rest...); inAgent {
			block = appendH2Field(block, "user-agent", agent, seq)
		}
		return block
	}
}

// appendH2Field adds a literal field whose value is start and then end. The name's length must fit in seven bits.
func appendH2Field(block []byte, name, start, end string) []byte {
	const neverIndexed, sevenBits = 0x10, 127
	block = append(append(block, neverIndexed, byte(len(name))), name...)
	if size := len(start) + len(end); size < sevenBits {
		block = append(block, byte(size))
	} else {
		block = binary.AppendUvarint(append(block, sevenBits), uint64(size-sevenBits))
	}
	return append(append(block, start...), end...)
}
