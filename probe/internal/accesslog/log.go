package accesslog

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/gob"
	"io"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/spool"
	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// longestLine is far over the 8 to 60 KiB of headers that the proxies accept by default.
	longestLine = 1 << 20
	// mostUpstreams bounds the memory that a damaged log can take.
	mostUpstreams = 10_000
)

// log is what has been read of the sources with one name. It is safe for use from several goroutines.
type log struct {
	name string
	// token is what comes before a request's number.
	token []byte

	mu sync.Mutex
	// kept has the requests' lines, as it is not yet known which were dropped. failures has those of nginx's error log.
	kept     spool.Spool
	encoder  *gob.Encoder
	failures map[uint64][]line
	// seen has a bit for each request, and matched counts them. grew is when it last did.
	seen      map[uint64]uint64
	matched   int
	grew      time.Time
	upstreams map[string]recording.Upstream
	// best is a line of the format that says most.
	best line
	// unknown is set by a line of the run in no known format, and binary by one that is not text.
	unknown, binary bool
	// troubles say why parts could not be read, by the part.
	troubles map[string]string
}

func newLog(name, marker string) *log {
	l := &log{
		name: name, failures: map[uint64][]line{}, seen: map[uint64]uint64{}, upstreams: map[string]recording.Upstream{}, troubles: map[string]string{},
	}
	if l.encoder = gob.NewEncoder(&l.kept); marker != "" {
		l.token = []byte(marker + "-")
	}
	return l
}

// eachLine calls visit with each line, however it ends. It skips those that are too long, and a last one that may be cut.
func eachLine(from io.Reader, visit func([]byte)) error {
	lines, skipping := bufio.NewScanner(from), false
	lines.Buffer(nil, longestLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		end := bytes.IndexAny(data, "\r\n")
		switch {
		case end >= 0 && skipping:
			skipping = false
			return end + 1, data[:0], nil
		case end >= 0:
			return end + 1, data[:end], nil
		case len(data) >= longestLine:
			skipping = true
			return len(data), nil, nil
		case atEOF && !skipping && wholeLine.Match(data):
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		visit(lines.Bytes())
	}
	return lines.Err()
}

var (
	// wholeLine matches the end of a line that was not cut inside an address or a list.
	wholeLine = regexp.MustCompile(`(["}]|\dms| [0-9a-f]{32})$`)
	// kubectlPrefix is what 'kubectl logs --prefix' adds.
	kubectlPrefix = regexp.MustCompile(`^\[pod/([-a-z0-9.]{1,253})/`)
)

// read takes one line, from the log of pod if that is known.
func (l *log) read(text []byte, pod string) {
	_, rest, found := bytes.Cut(text, l.token)
	digits := len(rest) - len(bytes.TrimLeft(rest, "0123456789"))
	if !found || l.token == nil || digits == 0 || digits == len(rest) {
		if bytes.IndexByte(text, 0) >= 0 {
			l.update(func() { l.binary = true })
		}
		return
	}
	seq, err := strconv.ParseUint(string(rest[:digits]), 10, 64)
	parsed, known := readLine(strings.TrimSpace(string(text)))
	if err != nil || !known {
		l.update(func() { l.unknown = true })
		return
	}
	if match := kubectlPrefix.FindSubmatch(text); match != nil {
		pod = string(match[1])
	}
	for i, attempt := range parsed.Attempts {
		// A sidecar reaches its own pod's application over loopback.
		if address, err := netip.ParseAddr(attempt.Peer); err == nil && address.IsLoopback() {
			parsed.Attempts[i].Peer = cmp.Or(pod, attempt.Peer)
		}
	}
	parsed.Seq = seq
	l.update(func() { l.add(parsed) })
}

func (l *log) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *log) add(found line) {
	if found.failure && found.Attempts == nil && !found.NoBackend && !found.limited {
		return
	}
	if word, bit := found.Seq/64, uint64(1)<<(found.Seq%64); l.seen[word]&bit == 0 {
		l.seen[word] |= bit
		l.matched, l.grew = l.matched+1, time.Now()
	}
	if found.rank() > l.best.rank() {
		l.best = found
	}
	for _, attempt := range found.Attempts {
		span, known := l.upstreams[attempt.Peer]
		if known {
			l.upstreams[span.Peer] = recording.Upstream{Peer: span.Peer, First: min(span.First, found.Seq), Last: max(span.Last, found.Seq)}
		} else if peer := strings.Clone(attempt.Peer); peer != "" && len(l.upstreams) < mostUpstreams {
			l.upstreams[peer] = recording.Upstream{Peer: peer, First: found.Seq, Last: found.Seq}
		}
	}
	switch {
	case found.failure && len(l.failures[found.Seq]) < mostAttempts:
		l.failures[found.Seq] = append(l.failures[found.Seq], found)
	case found.failure:
	case found.lacks != "" && l.best.lacks == "" && found.Attempts == nil:
		// This is the application's own line, beside the proxy's.
	default:
		_ = l.encoder.Encode(found) // a spool takes every write
	}
}

// rank orders lines by how much their format says. A pod's log may have several, as when the application logs requests too.
func (l line) rank() int {
	switch {
	case l.format == "":
		return 0
	case l.failure:
		return 1
	case l.lacks != "":
		return 2
	case l.Attempts == nil:
		return 3
	}
	return 4
}

// noteTrouble keeps the outcome of the latest try to read a part.
func (l *log) noteTrouble(part string, err error) {
	l.update(func() {
		if delete(l.troubles, part); err != nil {
			l.troubles[part] = err.Error()
		}
	})
}
