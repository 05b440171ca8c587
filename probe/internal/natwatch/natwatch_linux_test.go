package natwatch

import (
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/ti-mo/conntrack"
)

func TestOnlyAnEntrySeenEarlierIsStale(t *testing.T) {
	local, remote, pod := netip.MustParseAddrPort("192.0.2.1:4000"), netip.MustParseAddrPort("192.0.2.2:80"), netip.MustParseAddr("192.0.2.3")
	unanswered := func(id uint32) *conntrack.Flow {
		flow := conntrack.NewFlow(syscall.IPPROTO_TCP, 0, local.Addr(), remote.Addr(), local.Port(), remote.Port(), 0, 0)
		flow.ID, flow.TupleReply.IP.SourceAddress = id, pod
		return &flow
	}
	for name, test := range map[string]struct {
		earlier *conntrack.Flow
		stale   bool
	}{
		"its event was lost":                         {nil, false},
		"its event was lost, on a port used earlier": {unanswered(6), false},
		"its entry is an earlier connection's":       {unanswered(7), true},
	} {
		w := &Watcher{source: local.Addr(), remote: remote, byPort: map[uint16]entry{}}
		w.query = func(conntrack.Flow) (conntrack.Flow, error) { return *unanswered(7), nil }
		if test.earlier != nil {
			w.note(test.earlier)
		}
		if peer, stale := w.Trace(local, remote, time.Now()); peer != pod || stale != test.stale {
			t.Errorf("%s: got %s and stale %t, want %s and %t", name, peer, stale, pod, test.stale)
		}
	}
}
