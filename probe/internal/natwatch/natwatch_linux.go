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

// eventWait is how long an entry's event may trail the end of its request.
const eventWait = 100 * time.Millisecond

// Watcher follows new conntrack entries. A refused connection's entry vanishes at once,
// so asking afterwards is not enough.
type Watcher struct {
	events, queries *conntrack.Conn
	source          netip.Addr
	remote          netip.AddrPort
	done            chan struct{}
	// query asks the kernel for the entry of a connection.
	query func(conntrack.Flow) (conntrack.Flow, error)

	mu     sync.Mutex
	byPort map[uint16]entry
}

type entry struct {
	peer netip.Addr
	seen time.Time
	// id is the kernel's own for the entry.
	id uint32
}

// Start follows connections to remote. It needs CAP_NET_ADMIN on the node's network.
func Start(remote netip.AddrPort) (*Watcher, error) {
	w := &Watcher{remote: remote, byPort: map[uint16]entry{}, done: make(chan struct{})}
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
	// Without these a burst ends the subscription. With them it costs some entries at worst.
	_ = w.events.SetOption(netlink.NoENOBUFS, true)
	_ = w.events.SetReadBuffer(4 << 20)
	events := make(chan conntrack.Event, 1024)
	failures, err := w.events.Listen(events, 1, []netfilter.NetlinkGroup{netfilter.GroupCTNew})
	if err != nil {
		w.Close()
		return nil, err
	}
	w.query = w.queries.Get
	w.noteUnanswered()
	go w.follow(events, failures)
	return w, nil
}

func (w *Watcher) follow(events <-chan conntrack.Event, failures <-chan error) {
	for {
		select {
		case event := <-events:
			if event.Flow != nil {
				w.note(event.Flow)
			}
		case <-failures: // the worker has ended: pods go unnamed from here on
		case <-w.done:
			return
		}
	}
}

// noteUnanswered learns of the entries that earlier runs have left. If it cannot, none of them is called stale.
func (w *Watcher) noteUnanswered() {
	flows, _ := w.queries.DumpFilter(conntrack.NewFilter().Status(0).StatusMask(uint32(conntrack.StatusSeenReply)), nil)
	for i := range flows {
		w.note(&flows[i])
	}
}

func (w *Watcher) note(flow *conntrack.Flow) {
	original := flow.TupleOrig
	to := netip.AddrPortFrom(original.IP.DestinationAddress, original.Proto.DestinationPort)
	// A node also tracks its pods' connections, which may share a source port with ours.
	if original.Proto.Protocol != syscall.IPPROTO_TCP || to != w.remote || original.IP.SourceAddress != w.source {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byPort[original.Proto.SourcePort] = entry{flow.TupleReply.IP.SourceAddress, time.Now(), flow.ID}
}

// Trace returns the address that the connection from local's port was translated to.
// Stale is set when its entry was already seen before it was dialled. That no event came proves
// nothing, as the kernel drops events under load.
func (w *Watcher) Trace(local, remote netip.AddrPort, since time.Time) (peer netip.Addr, stale bool) {
	if remote != w.remote || local.Port() == 0 {
		return netip.Addr{}, false
	}
	var found entry
	for waited := time.Duration(0); waited < eventWait; waited += eventWait / 20 {
		w.mu.Lock()
		found = w.byPort[local.Port()]
		w.mu.Unlock()
		if found.seen.After(since) {
			return w.translated(found.peer), false
		}
		time.Sleep(eventWait / 20)
	}
	flow, err := w.query(conntrack.NewFlow(syscall.IPPROTO_TCP, 0, w.source, remote.Addr(),
		local.Port(), remote.Port(), 0, 0))
	if err != nil {
		return netip.Addr{}, false
	}
	peer = w.translated(flow.TupleReply.IP.SourceAddress)
	return peer, peer.IsValid() && !flow.Status.SeenReply() && !found.seen.IsZero() && found.id == flow.ID
}

func (w *Watcher) translated(peer netip.Addr) netip.Addr {
	if peer == w.remote.Addr() {
		return netip.Addr{}
	}
	return peer
}

// Close ends the subscription.
func (w *Watcher) Close() {
	_ = w.events.Close()
	_ = w.queries.Close()
	close(w.done)
}
