// Package natwatch asks the kernel's connection tracking which pod each connection went to.
package natwatch

import (
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/ti-mo/conntrack"
	"github.com/ti-mo/netfilter"
)

// eventWait is how long after a request's end its conntrack event may still arrive.
const eventWait = 100 * time.Millisecond

// Watcher connects a flowTable to the kernel through netlink. It subscribes to new conntrack entries,
// because a refused connection's entry is deleted too soon to be queried afterwards.
type Watcher struct {
	flowTable
	events, queries *conntrack.Conn
	done            chan struct{}
}

// flowTable remembers where the latest connection from each port of source to remote went. It opens no socket.
type flowTable struct {
	source netip.Addr
	remote netip.AddrPort
	// query asks the kernel for the entry of a connection.
	query func(conntrack.Flow) (conntrack.Flow, error)

	mu     sync.Mutex
	byPort map[uint16]entry
}

type entry struct {
	peer netip.Addr
	seen time.Time
	// id is the kernel's ID of the entry.
	id uint32
}

// Start follows connections to remote. It needs CAP_NET_ADMIN on the node's network.
func Start(remote netip.AddrPort) (*Watcher, error) {
	w := &Watcher{flowTable: flowTable{remote: remote, byPort: map[uint16]entry{}}, done: make(chan struct{})}
	// Connecting a UDP socket sends nothing, and shows the source address that the route gives.
	route, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(remote))
	if err != nil {
		return nil, err
	}
	w.source = route.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	_ = route.Close()
	if w.queries, err = conntrack.Dial(nil); err != nil {
		return nil, err
	}
	if w.events, err = conntrack.Dial(nil); err != nil {
		_ = w.queries.Close()
		return nil, err
	}
	// Without these options, a burst of events ends the subscription. With them, it only loses some events.
	_ = w.events.SetOption(netlink.NoENOBUFS, true)
	_ = w.events.SetReadBuffer(4 << 20)
	events := make(chan conntrack.Event, 1024)
	failures, err := w.events.Listen(events, 1, []netfilter.NetlinkGroup{netfilter.GroupCTNew})
	if err != nil {
		w.Close()
		return nil, err
	}
	w.query = w.queries.Get
	// Earlier runs may have left unanswered entries. If they cannot be listed, none is reported as stale.
	flows, _ := w.queries.DumpFilter(conntrack.NewFilter().Status(0).StatusMask(uint32(conntrack.StatusSeenReply)), nil)
	for _, flow := range flows {
		w.note(&flow)
	}
	go w.follow(events, failures, w.done)
	return w, nil
}

func (w *Watcher) Close() {
	_ = w.events.Close()
	_ = w.queries.Close()
	close(w.done)
}

func (t *flowTable) follow(events <-chan conntrack.Event, failures <-chan error, done <-chan struct{}) {
	for {
		select {
		case event := <-events:
			if event.Flow != nil {
				t.note(event.Flow)
			}
		case <-failures: // the subscription has ended, so only queries work from now on
		case <-done:
			return
		}
	}
}

func (t *flowTable) note(flow *conntrack.Flow) {
	original := flow.TupleOrig
	to := netip.AddrPortFrom(original.IP.DestinationAddress, original.Proto.DestinationPort)
	// A node also tracks its pods' connections, which may share a source port with ours.
	if original.Proto.Protocol != syscall.IPPROTO_TCP || to != t.remote || original.IP.SourceAddress != t.source {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byPort[original.Proto.SourcePort] = entry{flow.TupleReply.IP.SourceAddress, time.Now(), flow.ID}
}

// Trace returns the address that the connection from local's port was translated to. stale means that it reused
// an unanswered entry seen before since. A missing event does not prove that, as the kernel drops events under load.
func (t *flowTable) Trace(local, remote netip.AddrPort, since time.Time) (peer netip.Addr, stale bool) {
	if remote != t.remote || local.Port() == 0 {
		return netip.Addr{}, false
	}
	var found entry
	for waited := time.Duration(0); waited < eventWait; waited += eventWait / 20 {
		t.mu.Lock()
		found = t.byPort[local.Port()]
		t.mu.Unlock()
		if found.seen.After(since) {
			return t.translated(found.peer), false
		}
		time.Sleep(eventWait / 20)
	}
	flow, err := t.query(conntrack.NewFlow(syscall.IPPROTO_TCP, 0, t.source, remote.Addr(),
		local.Port(), remote.Port(), 0, 0))
	if err != nil {
		return netip.Addr{}, false
	}
	peer = t.translated(flow.TupleReply.IP.SourceAddress)
	return peer, peer.IsValid() && !flow.Status.SeenReply() && !found.seen.IsZero() && found.id == flow.ID
}

func (t *flowTable) translated(peer netip.Addr) netip.Addr {
	if peer == t.remote.Addr() {
		return netip.Addr{}
	}
	return peer
}
