package trigger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
)

// Command is a Trigger that runs the user's own deploy command in a shell.
type Command struct {
	Client *cluster.Client
	Line   string
	Dir    string
	Output io.Writer
}

// Action implements Trigger. Arguments may hold secrets, so the brief form has none.
func (c Command) Action() (brief, full string) {
	return strings.TrimSpace("exec " + redact.Program(c.Line)), "run: " + c.Line
}

// Check has the shell read the command without running it.
func (c Command) Check(ctx context.Context) error { return checkShell(ctx, c.Line, c.Dir) }

// Fire returns when the command has ended. It interrupts the command when ctx ends.
func (c Command) Fire(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "rollprobe-")
	if err != nil {
		return fmt.Errorf("cannot write a kubeconfig for the command of --exec (%w): set TMPDIR", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	command := shellCommand(ctx, c.Line, dir)
	if command.Env, err = c.environment(filepath.Join(dir, "kubeconfig")); err != nil {
		return err
	}
	command.Dir = c.Dir
	command.Stdout, command.Stderr = c.Output, c.Output
	command.WaitDelay = 10 * time.Second
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the command of --exec failed: %w", err)
	}
	return nil
}

// environment points kubectl and helm at the cluster, user and namespace that were confirmed, through a kubeconfig at path.
// Otherwise --context staging would measure staging and deploy to the current context.
func (c Command) environment(path string) ([]string, error) {
	client := c.Client
	overlay, err := client.Overlay()
	if err == nil {
		err = clientcmd.WriteToFile(overlay, path)
	}
	if err != nil {
		return nil, err
	}
	access := client.Kubeconfig.ConfigAccess()
	own := access.GetLoadingPrecedence()
	if access.IsExplicitFile() {
		own = []string{access.GetExplicitFile()}
	}
	files := []string{path} // the first file wins a merge
	for _, file := range own {
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	// Helm puts these above any kubeconfig.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_KUBE") || strings.HasPrefix(variable, "HELM_NAMESPACE=")
	})
	return append(env, "ROLLPROBE_CONTEXT="+client.Context, "ROLLPROBE_NAMESPACE="+client.Namespace,
		"KUBECONFIG="+strings.Join(files, string(os.PathListSeparator))), nil
}
