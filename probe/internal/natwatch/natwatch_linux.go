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

	mu     sync.Mutex
	byPort map[uint16]entry
}

type entry struct {
	peer netip.Addr
	seen time.Time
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
	go w.follow(events, failures)
	return w, nil
}

func (w *Watcher) follow(events <-chan conntrack.Event, failures <-chan error) {
	for {
		select {
		case event := <-events:
			flow := event.Flow
			if flow == nil || flow.TupleOrig.Proto.Protocol != syscall.IPPROTO_TCP {
				continue
			}
			to := netip.AddrPortFrom(flow.TupleOrig.IP.DestinationAddress, flow.TupleOrig.Proto.DestinationPort)
			if to == w.remote {
				w.note(flow.TupleOrig, flow.TupleReply.IP.SourceAddress)
			}
		case <-failures: // the worker has ended: pods go unnamed from here on
		case <-w.done:
			return
		}
	}
}

func (w *Watcher) note(original conntrack.Tuple, peer netip.Addr) {
	// A node also tracks its pods' connections, which may share a source port with ours.
	if original.IP.SourceAddress != w.source {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.byPort[original.Proto.SourcePort] = entry{peer, time.Now()}
}

// Trace returns the address that the connection from local's port was translated to.
// Stale is set when it got no entry of its own, because an earlier connection's was still there.
func (w *Watcher) Trace(local, remote netip.AddrPort, since time.Time) (peer netip.Addr, stale bool) {
	if remote != w.remote || local.Port() == 0 {
		return netip.Addr{}, false
	}
	for waited := time.Duration(0); waited < eventWait; waited += eventWait / 20 {
		w.mu.Lock()
		found := w.byPort[local.Port()]
		w.mu.Unlock()
		if found.seen.After(since) {
			return w.translated(found.peer), false
		}
		time.Sleep(eventWait / 20)
	}
	flow, err := w.queries.Get(conntrack.NewFlow(syscall.IPPROTO_TCP, 0, w.source, remote.Addr(),
		local.Port(), remote.Port(), 0, 0))
	if err != nil {
		return netip.Addr{}, false
	}
	peer = w.translated(flow.TupleReply.IP.SourceAddress)
	return peer, peer.IsValid() && !flow.Status.SeenReply()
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
