package evidence

import (
	"context"
	"errors"

	"golang.org/x/net/http/httpguts"

	"github.com/rollprobe/rollprobe/probe/internal/options"
)

// podHeader is a response header in which the application names the pod that answered.
var podHeader = Source{
	Flag: options.Flag{
		Name: "pod-header", Usage: "a response `header` in which the application names its pod",
		Field: func(o *options.Options) any { return &o.PodHeader },
		Check: func(name string) error {
			if !httpguts.ValidHeaderFieldName(name) {
				return errors.New("give a header's name, such as X-Pod")
			}
			return nil
		},
	},
	plan: func(_ context.Context, in Context, p *Plan) error {
		p.Sender.Load.PodHeader = in.Options.PodHeader
		return nil
	},
}
