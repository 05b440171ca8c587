package natwatch

import (
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ti-mo/conntrack"
)

var local, remote, pod = netip.MustParseAddrPort("192.0.2.1:4000"), netip.MustParseAddrPort("192.0.2.2:80"), netip.MustParseAddr("192.0.2.3")

// flowToPod is the unanswered entry of a connection from local to remote, translated to pod, after changes.
func flowToPod(id uint32, changes ...func(*conntrack.Flow)) *conntrack.Flow {
	flow := conntrack.NewFlow(syscall.IPPROTO_TCP, 0, local.Addr(), remote.Addr(), local.Port(), remote.Port(), 0, 0)
	flow.ID, flow.TupleReply.IP.SourceAddress = id, pod
	for _, change := range changes {
		change(&flow)
	}
	return &flow
}

// newTable's queries find current, or nothing if that is nil.
func newTable(current *conntrack.Flow) *flowTable {
	return &flowTable{source: local.Addr(), remote: remote, byPort: map[uint16]entry{}, query: func(conntrack.Flow) (conntrack.Flow, error) {
		if current == nil {
			return conntrack.Flow{}, syscall.ENOENT
		}
		return *current, nil
	}}
}

func TestOnlyAnUnansweredEntrySeenEarlierIsStale(t *testing.T) {
	answered := func(f *conntrack.Flow) { f.Status = conntrack.StatusSeenReply }
	for name, test := range map[string]struct {
		earlier, current *conntrack.Flow
		stale            bool
	}{
		"its event was lost":                         {nil, flowToPod(7), false},
		"its event was lost, on a port used earlier": {flowToPod(6), flowToPod(7), false},
		"its entry is an earlier connection's":       {flowToPod(7), flowToPod(7), true},
		"that entry has had a reply":                 {flowToPod(7), flowToPod(7, answered), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			table := newTable(test.current)
			if test.earlier != nil {
				table.note(test.earlier)
			}
			if peer, stale := table.Trace(local, remote, time.Now()); peer != pod || stale != test.stale {
				t.Errorf("%s: got %s and stale %t, want %s and %t", name, peer, stale, pod, test.stale)
			}
		})
	}
}

// The kernel has already deleted these entries, as it does when a connection is refused.
func TestOnlyThisConnectionsEventNamesThePod(t *testing.T) {
	for name, test := range map[string]struct {
		flow  *conntrack.Flow
		after time.Duration
		want  netip.Addr
	}{
		"a prompt event":    {flowToPod(1), time.Microsecond, pod},
		"a late event":      {flowToPod(1), eventWait / 2, pod},
		"too late an event": {flow: flowToPod(1), after: 2 * eventWait},
		"no flow":           {after: time.Microsecond},
		"no translation":    {flow: flowToPod(1, func(f *conntrack.Flow) { f.TupleReply.IP.SourceAddress = remote.Addr() }), after: time.Microsecond},
		"UDP":               {flow: flowToPod(1, func(f *conntrack.Flow) { f.TupleOrig.Proto.Protocol = syscall.IPPROTO_UDP }), after: time.Microsecond},
		"another source":    {flow: flowToPod(1, func(f *conntrack.Flow) { f.TupleOrig.IP.SourceAddress = pod }), after: time.Microsecond},
		"another port":      {flow: flowToPod(1, func(f *conntrack.Flow) { f.TupleOrig.Proto.SourcePort++ }), after: time.Microsecond},
		"another service":   {flow: flowToPod(1, func(f *conntrack.Flow) { f.TupleOrig.Proto.DestinationPort++ }), after: time.Microsecond},
	} {
		synctest.Test(t, func(t *testing.T) {
			table, events := newTable(nil), make(chan conntrack.Event, 1)
			go table.follow(events, nil, t.Context().Done())
			defer time.AfterFunc(test.after, func() { events <- conntrack.Event{Flow: test.flow} }).Stop()
			if peer, stale := table.Trace(local, remote, time.Now()); peer != test.want || stale {
				t.Errorf("%s: got %s and stale %t, want %s", name, peer, stale, test.want)
			}
		})
	}
}

func TestConnectionThatIsNotWatchedIsNotTraced(t *testing.T) {
	table := newTable(flowToPod(1))
	for from, to := range map[netip.AddrPort]netip.AddrPort{local: netip.AddrPortFrom(pod, 80), {}: remote} {
		if peer, _ := table.Trace(from, to, time.Now()); peer.IsValid() {
			t.Errorf("from %s to %s: got %s, want no pod", from, to, peer)
		}
	}
}
