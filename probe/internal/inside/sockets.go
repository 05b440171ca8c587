package inside

import (
	"context"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// socketsEvery is under the time between the readings of a stopping pod, so that each of them includes the table.
	socketsEvery = whileStopping / 2
	// perRow spaces out the readings of a large table. At 150 bytes a row, it keeps a pod's stream under 400 kB a second.
	perRow = 400 * time.Microsecond
	// timeWaitLength is Linux's TCP_TIMEWAIT_LEN.
	timeWaitLength = time.Minute
)

// socket is a row of a pod's socket table.
type socket struct {
	remote netip.AddrPort
	// closed is set in TIME_WAIT. Otherwise the connection is open at both ends.
	closed bool
}

// socketTable is one pod's. Its containers share it, so whichever is next reads it.
type socketTable struct {
	mu   sync.Mutex
	next time.Time
	// before has the rows of the latest reading.
	before map[socket]time.Duration
}

// read gives the rows that are new since the latest reading to the view's Connections.
func (t *socketTable) read(ctx context.Context, c *container, r *reader, seldom bool) error {
	if !slices.Contains(r.tools, "head") || !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	asked := time.Now()
	if asked.Before(t.next) || seldom && asked.Sub(t.next) < whileDropping {
		return nil
	}
	lines, err := r.ask(ctx, "sockets")
	if err != nil {
		return err
	}
	read := span{asked.Sub(c.view.Epoch), time.Since(c.view.Epoch)}
	rows := parseSockets(lines)
	for row, age := range rows {
		if _, old := t.before[row]; !old {
			c.view.Connections.saw(c.pod, row, span{read.from - age, read.to - age})
		}
	}
	t.before, t.next = rows, asked.Add(max(socketsEvery, time.Duration(len(lines))*perRow))
	return nil
}

// parseSockets gives, for each closed socket, how long ago it closed, and 0 for each open one. It leaves out the
// half-closed ones, which can outlast the client's use of their port by any time.
func parseSockets(lines []string) map[socket]time.Duration {
	const established, synReceived, timeWait = "01", "03", "06"
	rows := map[socket]time.Duration{}
	for _, line := range lines {
		// The fields are: number, local address, remote address, state, queues, timer.
		fields := strings.Fields(line)
		if len(fields) < 6 {
			continue
		}
		remote, ok := parseAddress(fields[2])
		switch state, left := fields[3], time.Duration(afterColon(fields[5]))*tick; {
		case !ok:
		case state == established, state == synReceived:
			rows[socket{remote, false}] = 0
		case state == timeWait && left > 0:
			rows[socket{remote, true}] = timeWaitLength - left
		}
	}
	return rows
}

// parseAddress reads an address whose 32-bit words are little-endian. On another kind of node, it matches no sender's.
func parseAddress(text string) (netip.AddrPort, bool) {
	digits, _, _ := strings.Cut(text, ":")
	raw, err := hex.DecodeString(digits)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(afterColon(text))), ok && err == nil
}
