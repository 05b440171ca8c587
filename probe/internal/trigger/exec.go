package trigger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

// Command is a Trigger that runs the user's own deploy command in a shell.
type Command struct {
	Client *cluster.Client
	Line   string
	Dir    string
	Output io.Writer
}

var plainProgram = regexp.MustCompile(`^[\w./-]+(\s|$)`)

// Action implements Trigger. Arguments may hold secrets, so the brief form has none.
func (c Command) Action() (brief, full string) {
	brief = "exec"
	if program := strings.TrimSpace(plainProgram.FindString(c.Line)); program != "" {
		brief += " " + filepath.Base(program)
	}
	return brief, "run: " + c.Line
}

// Check has the shell read the command without running it.
func (c Command) Check(ctx context.Context) error { return checkShell(ctx, c.Line, c.Dir) }

// Fire returns when the command has ended. It interrupts the command when ctx ends.
func (c Command) Fire(ctx context.Context) error {
	env, cleanUp, err := c.environment()
	if err != nil {
		return err
	}
	defer cleanUp()
	command := shellCommand(ctx, c.Line)
	command.Dir, command.Env = c.Dir, append(os.Environ(), env...)
	command.Stdout, command.Stderr = c.Output, c.Output
	command.WaitDelay = 10 * time.Second
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("the command of --exec failed: %w", err)
	}
	return nil
}

// environment points kubectl and helm at the cluster and namespace that the user confirmed.
// Otherwise --context staging would measure staging and deploy to the current context.
func (c Command) environment() (env []string, cleanUp func(), err error) {
	client := c.Client
	env, cleanUp = []string{"ROLLPROBE_CONTEXT=" + client.Context, "ROLLPROBE_NAMESPACE=" + client.Namespace}, func() {}
	raw, err := client.Kubeconfig.RawConfig()
	chosen := raw.Contexts[client.Context]
	if err != nil || chosen == nil {
		return env, cleanUp, err
	}
	access := client.Kubeconfig.ConfigAccess()
	files := access.GetLoadingPrecedence()
	if access.IsExplicitFile() {
		files = []string{access.GetExplicitFile()}
	}
	for i := range files {
		if files[i], err = filepath.Abs(files[i]); err != nil {
			return nil, nil, err
		}
	}
	if client.Context != raw.CurrentContext || client.Namespace != chosen.Namespace {
		// The first file wins a merge. This one holds names only, no credentials.
		dir, err := os.MkdirTemp("", "rollprobe-")
		if err != nil {
			return nil, nil, err
		}
		cleanUp = func() { _ = os.RemoveAll(dir) }
		files = append([]string{filepath.Join(dir, "context")}, files...)
		overlay := api.Config{CurrentContext: client.Context, Contexts: map[string]*api.Context{
			client.Context: {Cluster: chosen.Cluster, AuthInfo: chosen.AuthInfo, Namespace: client.Namespace},
		}}
		if err := clientcmd.WriteToFile(overlay, files[0]); err != nil {
			cleanUp()
			return nil, nil, err
		}
	}
	return append(env, "KUBECONFIG="+strings.Join(files, string(os.PathListSeparator))), cleanUp, nil
}
