package agent

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rollprobe/rollprobe/probe/internal/cluster"
)

// inspectScript prints the pod's architecture, then "gzip" and "rollprobe" if the image has usable ones.
var inspectScript = `: >` + folder + `/copying; uname -m
! command -v gzip >/dev/null || echo gzip
! test "$(rollprobe agent protocol 2>/dev/null)" = ` + strconv.Itoa(Protocol) + ` || echo rollprobe`

var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

// install puts rollprobe into a pod that has a shell, and lets the pod start it.
func (a *Agents) install(ctx context.Context, pod string) error {
	ctx, cancel := context.WithTimeout(ctx, copyLimit)
	defer cancel()
	var output bytes.Buffer
	if err := a.client.Exec(ctx, pod, container, nil, &output, "sh", "-c", inspectScript); err != nil {
		return fmt.Errorf("cannot run a command in its pod (%w): check that 'kubectl exec' works here", err)
	}
	found := append(strings.Fields(output.String()), "")
	command := "rollprobe"
	if a.spec.Binary != "" || !slices.Contains(found, "rollprobe") {
		program, err := findProgram(a.spec.Binary, found[0])
		if err != nil {
			return err
		}
		var files map[string]string
		files, command = withLibraries(program)
		for name, source := range files {
			if err := a.copyIn(ctx, pod, source, name, slices.Contains(found, "gzip")); err != nil {
				return fmt.Errorf("cannot copy rollprobe into its pod: %w", err)
			}
		}
	}
	script := fmt.Sprintf(`%[1]s agent protocol >/dev/null && echo 'exec %[1]s "$@"' >%[2]s.part && mv %[2]s.part %[2]s`,
		command, launcher)
	if err := a.client.Exec(ctx, pod, container, nil, io.Discard, "sh", "-c", script); err != nil {
		return fmt.Errorf("rollprobe does not run in its pod (%w): pass --agent-binary with a static Linux build", err)
	}
	return nil
}

func (a *Agents) copyIn(ctx context.Context, pod, source, name string, compress bool) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	unpack := ""
	if compress {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write(data) // a buffer takes every write
		_ = writer.Close()
		data, unpack = packed.Bytes(), " | gzip -d"
	}
	// head stops after a byte count, as older API servers cannot signal the end of standard input.
	script := fmt.Sprintf(`head -c %d%s >"$1" && chmod +x "$1"`, len(data), unpack)
	return a.client.Exec(ctx, pod, container, bytes.NewReader(data), io.Discard, "sh", "-c", script, "-", folder+"/"+name)
}

// findProgram picks a build for the pod's machine: the one given, this one, or one shipped beside it.
func findProgram(given, machine string) (string, error) {
	arch := cmp.Or(goArch[machine], machine)
	if given != "" {
		if found, err := linuxArch(given); err != nil || found != arch && goArch[machine] != "" {
			return "", fmt.Errorf("--agent-binary %s is not for linux/%s, which the node runs: pass one that is", given, arch)
		}
		return given, nil
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return "", err
	}
	for _, candidate := range []string{self, filepath.Join(filepath.Dir(self), "agents", "rollprobe-linux-"+arch)} {
		if found, _ := linuxArch(candidate); found == arch {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("the node runs linux/%[1]s, and this rollprobe is not built for that: pass --agent-binary with "+
		"agents/rollprobe-linux-%[1]s from a release archive, or with a build by 'CGO_ENABLED=0 GOOS=linux GOARCH=%[1]s go build'", arch)
}

// HasProgram fails if it is certain that there is no rollprobe to run in an agent. This process may be
// another program that uses rollprobe as a library.
func HasProgram(spec Spec) error {
	if spec.Binary != "" || cmp.Or(spec.Image, DefaultImage) != DefaultImage {
		return nil
	}
	if info, known := debug.ReadBuildInfo(); known && strings.HasSuffix(info.Path, "/cmd/rollprobe") {
		for machine := range goArch {
			if _, err := findProgram("", machine); err == nil {
				return nil
			}
		}
	}
	return errors.New("there is no Linux build of rollprobe to copy into its pod: pass --agent-binary")
}

func linuxArch(path string) (string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("%s is not a Linux program (%w): pass --agent-binary with a Linux build of rollprobe", path, err)
	}
	defer func() { _ = file.Close() }()
	if file.OSABI != elf.ELFOSABI_NONE && file.OSABI != elf.ELFOSABI_LINUX {
		return "", fmt.Errorf("%s is not for Linux: pass --agent-binary with a Linux build of rollprobe", path)
	}
	return map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[file.Machine], nil
}

var mappedLibrary = regexp.MustCompile(`(?m)\s(/\S*/[\w.+-]+\.so[\d.]*)$`)

// withLibraries lists the files to copy, by their names in the pod, and the command that runs them.
// 'go install' links against this machine's C library, which the image need not have.
func withLibraries(program string) (files map[string]string, command string) {
	files, command = map[string]string{"rollprobe": program}, folder+"/rollprobe"
	self, _ := os.Stat("/proc/self/exe")
	if file, _ := os.Stat(program); !os.SameFile(file, self) {
		return files, command
	}
	mapped, _ := os.ReadFile("/proc/self/maps") // without it the program is copied alone, and says what it lacks
	for _, match := range mappedLibrary.FindAllStringSubmatch(string(mapped), -1) {
		name := sharedName(match[1])
		if files[name] = match[1]; strings.HasPrefix(filepath.Base(match[1]), "ld-") {
			command = fmt.Sprintf("%[1]s/%[2]s --library-path %[1]s %[1]s/rollprobe", folder, name)
		}
	}
	return files, command
}

// sharedName returns a library's soname, which the loader looks for and which may differ from its file name.
func sharedName(library string) string {
	if file, err := elf.Open(library); err == nil {
		defer func() { _ = file.Close() }()
		if names, _ := file.DynString(elf.DT_SONAME); len(names) > 0 {
			return filepath.Base(names[0])
		}
	}
	return filepath.Base(library)
}

// Architectures lists the CPU architectures for which there is a build to copy in. If no node has one of them
// it returns none, so that the agent starts anywhere and its error names the missing build.
func Architectures(ctx context.Context, client *cluster.Client, spec Spec) (found []string) {
	for _, machine := range slices.Sorted(maps.Keys(goArch)) {
		if _, err := findProgram(spec.Binary, machine); err == nil {
			found = append(found, goArch[machine])
		}
	}
	if len(found) == 0 || spec.NodeSelector[core.LabelArchStable] != "" {
		return nil
	}
	nodes, err := client.CoreV1().Nodes().List(ctx,
		meta.ListOptions{LabelSelector: core.LabelArchStable + " in (" + strings.Join(found, ",") + ")", Limit: 1})
	if err == nil && len(nodes.Items) == 0 {
		return nil
	}
	return found
}
