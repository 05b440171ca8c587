package evidence

import (
	"context"
	"net/netip"

	"github.com/rollprobe/rollprobe/probe/internal/options"
)

// conntrack is the kernel's record of which pod each connection was sent to.
var conntrack = Source{
	Flag: options.Flag{
		Name: "no-conntrack", Usage: "do not read conntrack, even where that is permitted",
		Field: func(o *options.Options) any { return &o.NoConntrack },
	},
	plan: func(_ context.Context, in Context, p *Plan) error {
		if p.Sender.Load.Direct && !in.Options.NoConntrack {
			p.Sender.Trace, _ = netip.ParseAddrPort(in.Address) // a host name leaves it unset, and nothing is traced
		}
		return nil
	},
}
