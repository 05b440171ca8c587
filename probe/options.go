package probe

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/rollprobe/rollprobe/probe/internal/options"
	"github.com/rollprobe/rollprobe/probe/internal/plan"
	"github.com/rollprobe/rollprobe/probe/internal/textfile"
	"github.com/rollprobe/rollprobe/probe/internal/workload"
)

// Options describe one run. Start from DefaultOptions. Each field is the flag of the same name,
// and docs/reference.md describes them.
type Options options.Options

// AgentOptions describe the pods that send load from inside the cluster.
type AgentOptions = options.Agent

// DefaultOptions returns what the command uses when no flag is given.
func DefaultOptions() Options { return Options(plan.Defaults()) }

// Check finds every mistake that shows without a cluster, those in the files named too.
func (o Options) Check() error {
	_, err := plan.Read(options.Options(o))
	return err
}

// FlagsOf binds one group of flags to o: those of the "requests", the "target" or the "trigger". Their pflag annotations
// list a flag's "choices", and mark it as "secret", "file", "at-file", "patch", "trigger" or "once".
func (o *Options) FlagsOf(group string) *pflag.FlagSet {
	return options.Bind((*options.Options)(o), plan.FlagGroups()[group])
}

// WorkloadKinds lists the kinds of workload that can be rolled, in lower case.
func WorkloadKinds() []string { return workload.KindNames() }

// ReadText reads a file of at most limit bytes in the way that Options' files are read: however an
// editor saved it, the result has no byte order mark, is not UTF-16, and ends each line with "\n".
func ReadText(path string, limit int) ([]byte, error) { return textfile.Read(path, limit) }

// CheckWritable finds out whether a file can be written or created at path, and changes nothing.
func CheckWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = os.CreateTemp(filepath.Dir(path), ".rollprobe-"); err != nil {
			return &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
		}
		defer func() { _ = os.Remove(file.Name()) }()
	}
	if err != nil {
		return err
	}
	return file.Close()
}
