package probe

import (
	"context"
	"fmt"
	"io"

	"github.com/rollprobe/rollprobe/probe/internal/agent"
)

// AgentMain is what runs inside an agent's pod, as 'rollprobe agent VERB'. A program of your own
// that sends load from the cluster sets AgentOptions.Binary to a rollprobe build, and need not call it.
func AgentMain(ctx context.Context, verb string, in io.Reader, out io.Writer) error {
	switch verb {
	case "serve":
		return agent.Serve(ctx)
	case "attach":
		return agent.Attach(in, out)
	case "protocol":
		_, err := fmt.Fprintln(out, agent.Protocol)
		return err
	}
	return fmt.Errorf("the agent has no verb %q: it is started by 'rollprobe run'", verb)
}
