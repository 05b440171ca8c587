package inside

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

const (
	// mostKept limits the drops and the sightings that are held, each to some tens of megabytes.
	mostKept = 1 << 18
	// slowestReading is the longest that a table may take to arrive. A longer time could hold two uses of a port.
	slowestReading = 500 * time.Millisecond
	// closeSlack covers the time from a request's end to its socket's close, and the kernel's coarse timers.
	closeSlack = 50 * time.Millisecond
	// keptFor is how long after a failed answer its kept connection may first be seen: until the next reading.
	keptFor = whileDropping + slowestReading
	// firstEphemeralPort is Linux's default, and below other systems'. Masquerading picks ports from 1024 up.
	firstEphemeralPort = 32768
	// At most one in mostLow connections may come from a lower port. With masquerading half do. Without, the kernel
	// still changes the odd port, where a connection to the Service would clash with one straight to the pod.
	mostLow = 10
	// One in fewestFound of a sender's dropped connections must be found. By chance, about one in 1,000 is: 28 rows
	// at a fitting time, among 28,000 ports.
	fewestFound = 20
)

// Connections finds the connections of dropped requests in the pods' socket tables. It is safe for use from several goroutines.
type Connections struct {
	mu      sync.Mutex
	senders map[int]*source
	drops   []drop
	// sightings has the connections from the senders' addresses, and count their number.
	sightings map[netip.AddrPort][]sighting
	count     int
}

type source struct {
	address    netip.Addr
	clockError time.Duration
	// seen counts the pods' connections from its address, and seenLow those from a port below firstEphemeralPort.
	seen, seenLow int
	// usesLow is set when it has used such a port itself.
	usesLow bool
}

type span struct{ from, to time.Duration }

type drop struct {
	seq    uint64
	source *source
	port   uint16
	// kept is set when the connection may have stayed open afterwards.
	kept bool
	// life runs from the opening of the connection to the end of the request.
	life span
}

// sighting is the first time that a pod showed a connection open, or the time at which it closed there.
type sighting struct {
	pod    string
	closed bool
	at     span
}

func NewConnections() *Connections {
	return &Connections{senders: map[int]*source{}, sightings: map[netip.AddrPort][]sighting{}}
}

func (c *Connections) sender(index int) *source {
	if c.senders[index] == nil {
		c.senders[index] = &source{}
	}
	return c.senders[index]
}

// Fact takes the senders' addresses from the run's facts.
func (c *Connections) Fact(fact recording.Fact) {
	if fact.Sender == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sender(fact.Sender.Index)
	s.clockError = max(s.clockError, fact.Sender.ClockError)
	if address, err := netip.ParseAddr(fact.Sender.Address); err == nil {
		s.address = address.Unmap()
	}
}

// Request keeps the dropped requests that had a connection.
func (c *Connections) Request(r recording.Request) {
	if !r.Dropped() || r.Port == 0 || r.Stage == recording.Connecting {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sender(r.Source)
	if s.usesLow = s.usesLow || r.Port < firstEphemeralPort; len(c.drops) < mostKept {
		kept := r.Lane == recording.ReuseLane && r.Stage == recording.Answered
		c.drops = append(c.drops, drop{r.Seq, s, uint16(r.Port), kept, span{r.Start - r.ConnectionAge, r.End}})
	}
}

func (c *Connections) saw(pod string, row socket, at span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ours := false
	for _, s := range c.senders {
		if s.address != row.remote.Addr() {
			continue
		}
		if ours, s.seen = true, s.seen+1; row.remote.Port() < firstEphemeralPort {
			s.seenLow++
		}
	}
	if ours && at.to-at.from <= slowestReading && c.count < mostKept {
		c.sightings[row.remote] = append(c.sightings[row.remote], sighting{pod, row.closed, at})
		c.count++
	}
}

// fits reports whether s can be d's connection, and not an earlier or later one from the same port.
func (s sighting) fits(d drop) bool {
	from, to := d.life.from, d.life.to
	switch {
	case s.closed:
		from, to = max(from, to-closeSlack), to+closeSlack
	case d.kept:
		to += keptFor
	}
	return s.at.to >= from-d.source.clockError-tick && s.at.from <= to+d.source.clockError
}

// pod names the one pod that had d's connection, or is empty.
func (c *Connections) pod(d drop) (pod string) {
	for _, s := range c.sightings[netip.AddrPortFrom(d.source.address, d.port)] {
		if !s.fits(d) {
			continue
		}
		if pod != "" && pod != s.pod {
			return ""
		}
		pod = s.pod
	}
	return pod
}

// Accepted lists the drops that were found, by pod.
func (c *Connections) Accepted() (accepted []recording.Accepted) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pods, found := make([]string, len(c.drops)), map[*source]map[uint16]bool{}
	for i, d := range c.drops {
		if found[d.source] == nil {
			found[d.source] = map[uint16]bool{}
		}
		pods[i] = c.pod(d)
		found[d.source][d.port] = found[d.source][d.port] || pods[i] != ""
	}
	trusted := map[*source]bool{}
	for s, ports := range found {
		trusted[s] = s.keepsPorts(ports)
	}
	seqs := map[string][]uint64{}
	for i, d := range c.drops {
		if pods[i] != "" && trusted[d.source] {
			seqs[pods[i]] = append(seqs[pods[i]], d.seq)
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(seqs)) {
		slices.Sort(seqs[pod])
		accepted = append(accepted, recording.Accepted{Pod: pod, Seqs: seqs[pod]})
	}
	return accepted
}

// keepsPorts reports whether the pods see the sender's own ports. Masquerading on its node, or a sidecar in its pod,
// keeps its address and changes them, and then every match is by chance. found has the ports of its drops.
func (s *source) keepsPorts(found map[uint16]bool) bool {
	matches := 0
	for _, isFound := range found {
		if isFound {
			matches++
		}
	}
	return (s.usesLow || s.seenLow*mostLow <= s.seen) && matches*fewestFound >= len(found)
}
