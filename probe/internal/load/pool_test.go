package load

import (
	"testing"
	"time"
)

func TestConnectionsLeftByABurstRetireOneByOne(t *testing.T) {
	t.Parallel()
	p, opened := &connPool{policy: reusePolicy{want: persistentFor(1, 1000)}}, time.Now()
	for range 100 {
		c := &conn{opened: opened}
		p.add(c)
		p.put(c)
	}
	for now := opened; now.Sub(opened) < 2*temporaryLife; now = now.Add(retireEvery) {
		before := p.open
		for range 10 {
			if c := p.next(); c != nil && p.keeps(c, now) {
				p.put(c)
			} else if c != nil {
				p.remove(c)
			}
		}
		if retired := before - p.open; retired > 1 || retired > 0 && now.Sub(opened) < temporaryLife {
			t.Fatalf("got %d retired at once after %s, want one at most, and none before %s", retired, now.Sub(opened), temporaryLife)
		}
	}
	if p.open != p.policy.want {
		t.Errorf("got %d connections at the end, want the %d that are persistent", p.open, p.policy.want)
	}
}
