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
	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

var command = Kind{
	Flag: options.Flag{
		Name: "exec", Usage: "roll by running this shell `command`",
		Field: func(o *options.Options) any { return &o.Exec }, Marks: []string{options.Secret},
	},
	Allow:     (*workload.Kind).AllowChanging,
	Arbitrary: true,
	read: func(o options.Options) (Factory, error) {
		return func(w *workload.Workload, output io.Writer) Trigger { return shell{w.Client, o.Exec, o.Dir, output} }, nil
	},
}

type shell struct {
	client    *cluster.Client
	line, dir string
	output    io.Writer
}

func (shell) Finish(context.Context, bool) []string { return nil }

// Action leaves the arguments out of the brief form, as they may hold secrets.
func (s shell) Action() (brief, full string) {
	return strings.TrimSpace("exec " + redact.Program(s.line)), "run: " + s.line
}

// Check has the shell read the command without running it.
func (s shell) Check(ctx context.Context) error { return checkShell(ctx, s.line, s.dir) }

// Fire returns when the command has ended. It interrupts the command when ctx ends.
func (s shell) Fire(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "rollprobe-")
	if err != nil {
		return fmt.Errorf("cannot write a kubeconfig for the command of --exec (%w): set TMPDIR", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cmd := shellCommand(ctx, s.line, dir)
	if cmd.Env, err = s.environment(filepath.Join(dir, "kubeconfig")); err != nil {
		return err
	}
	cmd.Dir = s.dir
	cmd.Stdout, cmd.Stderr = s.output, s.output
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the command of --exec failed: %w", err)
	}
	return nil
}

// environment points kubectl and helm at the cluster, user and namespace that were confirmed, through a kubeconfig at path.
// Otherwise --context staging would measure staging and deploy to the current context.
func (s shell) environment(path string) ([]string, error) {
	client := s.client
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
	// In Helm, these variables would override the kubeconfig.
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "HELM_KUBE") || strings.HasPrefix(variable, "HELM_NAMESPACE=")
	})
	return append(env, "ROLLPROBE_CONTEXT="+client.Context, "ROLLPROBE_NAMESPACE="+client.Namespace,
		"KUBECONFIG="+strings.Join(files, string(os.PathListSeparator))), nil
}
