package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
)

// Exec runs a command in a container, as kubectl exec does.
func (c *Client) Exec(ctx context.Context, pod, container string, in io.Reader, out io.Writer, command ...string) error {
	address := c.CoreV1().RESTClient().Post().Namespace(c.Namespace).Resource("pods").Name(pod).
		SubResource("exec").VersionedParams(&core.PodExecOptions{
		Container: container, Command: command, Stdin: in != nil, Stdout: true, Stderr: true,
	}, scheme.ParameterCodec).URL()
	websocket, err := remotecommand.NewWebSocketExecutor(c.Config, http.MethodGet, address.String())
	if err != nil {
		return err
	}
	spdy, err := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, address)
	if err != nil {
		return err
	}
	executor, err := remotecommand.NewFallbackExecutor(websocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err != nil {
		return err
	}
	// client-go logs the ordinary end of a cancelled stream as errors, which would reach a library user's terminal.
	ctx = klog.NewContext(ctx, klog.Logger{})
	var stderr prefixBuffer
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: in, Stdout: out, Stderr: &stderr}); err != nil {
		return fmt.Errorf("%w%s", err, &stderr)
	}
	return nil
}

// prefixBuffer keeps the start of what is written to it. It locks, as a cancelled stream may still be writing.
type prefixBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (w *prefixBuffer) Write(p []byte) (int, error) {
	const limit = 300
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, p[:min(len(p), limit-len(w.text))]...)
	return len(p), nil
}

func (w *prefixBuffer) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.text) == 0 {
		return ""
	}
	return ": " + strings.Join(strings.Fields(string(w.text)), " ")
}
