package inside

import (
	"maps"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

func TestADropIsNamedOnlyByItsOwnConnection(t *testing.T) {
	const ms, port = time.Millisecond, 40000
	type seen struct {
		pod, remote string
		closed      bool
		at, took    time.Duration
	}
	const own = "192.0.2.1:40000"
	cut := recording.Request{Seq: 7, Start: 10000 * ms, End: 10200 * ms, Stage: recording.Waiting, Error: recording.EOF, Port: port}
	refused, reused, failed := cut, cut, cut
	refused.Stage = recording.Connecting
	reused.Lane, reused.ConnectionAge = recording.ReuseLane, 5*time.Second
	failed.Lane, failed.Stage = recording.ReuseLane, recording.Answered
	for _, c := range []struct {
		name   string
		drop   recording.Request
		others int
		rows   []seen
		want   string
	}{
		{"open during the request", cut, 0, []seen{{"a", own, false, 10100 * ms, ms}}, "a"},
		{"closed at its end", cut, 0, []seen{{"a", own, true, 10210 * ms, ms}}, "a"},
		{"kept from before", reused, 0, []seen{{"a", own, false, 6000 * ms, ms}}, "a"},
		{"kept after a failed answer", failed, 0, []seen{{"a", own, false, 11000 * ms, ms}}, "a"},
		{"an earlier use of the port elsewhere", cut, 0, []seen{{"b", own, true, 9000 * ms, ms}, {"a", own, false, 10100 * ms, ms}}, "a"},
		{"never connected", refused, 0, []seen{{"a", own, false, 10100 * ms, ms}}, ""},
		{"an old TIME_WAIT row", cut, 0, []seen{{"a", own, true, 9900 * ms, ms}}, ""},
		{"a later TIME_WAIT row", cut, 0, []seen{{"a", own, true, 10500 * ms, ms}}, ""},
		{"open before it was opened", cut, 0, []seen{{"a", own, false, 9900 * ms, ms}}, ""},
		{"open after it was cut", reused, 0, []seen{{"a", own, false, 10300 * ms, ms}}, ""},
		{"a slow reading", cut, 0, []seen{{"a", own, false, 10100 * ms, time.Second}}, ""},
		{"another address", cut, 0, []seen{{"a", "192.0.2.2:40000", false, 10100 * ms, ms}}, ""},
		{"two pods", cut, 0, []seen{{"a", own, false, 10100 * ms, ms}, {"b", own, false, 10100 * ms, ms}}, ""},
		{"masqueraded", cut, 0, []seen{{"a", own, false, 10100 * ms, ms}, {"a", "192.0.2.1:2000", true, 0, ms}}, ""},
		{"one changed port among many", cut, 0, append(slices.Repeat([]seen{{"a", own, false, 10100 * ms, ms}}, 20), seen{"a", "192.0.2.1:2000", true, 0, ms}), "a"},
		{"no more than chance", cut, 100, []seen{{"a", own, false, 10100 * ms, ms}}, ""},
	} {
		connections := NewConnections()
		connections.Fact(recording.Fact{Sender: &recording.Sender{Address: "192.0.2.1"}})
		for _, row := range c.rows {
			connections.saw(row.pod, socket{netip.MustParseAddrPort(row.remote), row.closed}, span{row.at, row.at + row.took})
		}
		for i := range c.others + 1 {
			drop := c.drop
			drop.Seq, drop.Port = drop.Seq+uint64(i), port+i
			connections.Request(drop)
		}
		got := connections.Accepted()
		if c.want == "" && got != nil || c.want != "" && (len(got) != 1 || got[0].Pod != c.want || len(got[0].Seqs) != 1 || got[0].Seqs[0] != 7) {
			t.Errorf("%s: got %v, want pod %q", c.name, got, c.want)
		}
	}
}

func TestParsingASocketTable(t *testing.T) {
	got := parseSockets([]string{
		"==> /proc/net/tcp <==",
		"  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode",
		"   0: 00000000:1F90 00000000:0000 0A 00000000:00000002 00:00000000 00000000     0        0 1",
		"   1: 020200C0:1F90 010200C0:9C40 01 00000000:00000000 02:00000064 00000000     0        0 2",
		"   2: 020200C0:1F90 010200C0:9C41 08 00000000:00000000 00:00000000 00000000     0        0 3",
		"   3: 020200C0:1F90 0102:9C41 01 00000000:00000000 00:00000000",
		"   0: 0000000000000000FFFF0000020200C0:1F90 0000000000000000FFFF0000010200C0:9C42 06 00000000:00000000 03:0000170C 00000000",
		"   1: B80D0120000000000000000002000000:1F90 B80D0120000000000000000001000000:9C43 01 00000000:00000000 00:00000000 00000000",
	})
	want := map[socket]time.Duration{
		{netip.MustParseAddrPort("192.0.2.1:40000"), false}:     0,
		{netip.MustParseAddrPort("192.0.2.1:40002"), true}:      time.Second,
		{netip.MustParseAddrPort("[2001:db8::1]:40003"), false}: 0,
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
