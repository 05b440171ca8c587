package inside

import (
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

//go:embed view.sh
var viewScript string

// mostProcesses limits the size of a fact.
const mostProcesses = 64

// tick is the unit of the times in /proc: USER_HZ is 100 on every architecture that Kubernetes runs on.
const tick = 10 * time.Millisecond

var errSandbox = errors.New("its /proc does not show signal handlers")

// scope says which of the processes that a shell sees are the container's.
type scope int

const (
	// allProcesses is for a container with a process namespace of its own.
	allProcesses scope = iota
	// sameContainer is for a pod with shareProcessNamespace.
	sameContainer
	// otherContainer is for a shell in an ephemeral container.
	otherContainer
)

// reader takes readings of one container through a shell.
type reader struct {
	*shell
	scope scope
	tools []string
	// known has the processes of the latest reading, so that a command line is not read each time.
	known map[processID]process
	first processID
	// cpu is what the shell and its children had used at the latest reading.
	cpu time.Duration
}

// processID includes the start time, as PIDs are reused.
type processID struct {
	pid     int
	started uint64
}

type process struct {
	recording.Process
	id processID
	// foreign marks a process of rollprobe's, or of another container.
	foreign bool
}

// openReader waits for the shell to start. Unless it fails, call close.
func openReader(ctx context.Context, exec execFunc, scope scope) (_ *reader, err error) {
	r := &reader{shell: startShell(ctx, exec, viewScript), scope: scope}
	if r.tools, err = r.ask(ctx, "tools"); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *reader) read(ctx context.Context) (recording.Inside, error) {
	lines, err := r.ask(ctx, "reading")
	if err != nil {
		return recording.Inside{}, err
	}
	var self stat
	var live []process
	queued := map[int]int{}
	for _, line := range lines {
		switch kind, rest, _ := strings.Cut(line, " "); kind {
		case "self":
			self, _ = parseStat(rest)
		case "process":
			// runc has this name until it has started the command of an exec.
			if s, ok := parseStat(rest); ok && s.live && s.PID != self.PID && !strings.HasPrefix(s.Name, "runc:[") {
				live = append(live, s.process)
			}
		case "listener":
			address, queues, _ := strings.Cut(rest, " ")
			queued[afterColon(address)] += afterColon(queues)
		}
	}
	if r.cpu = self.cpu; self.Catches == 0 {
		return recording.Inside{}, errSandbox
	}
	if err := r.identify(ctx, live); err != nil {
		return recording.Inside{}, err
	}
	reading := recording.Inside{Processes: r.processes(), Shell: r.scope != otherContainer && slices.Contains(r.tools, "sleep")}
	for _, port := range slices.Sorted(maps.Keys(queued)) {
		reading.Listeners = append(reading.Listeners, recording.Listener{Port: port, Queued: queued[port]})
	}
	return reading, nil
}

// identify replaces r.known with live. It finds out what each new process runs, and whose it is.
func (r *reader) identify(ctx context.Context, live []process) error {
	var pids string
	for _, p := range live {
		// A server sets its title at about the time that it sets its handlers.
		if old, ok := r.known[p.id]; !ok || !old.foreign && (old.Name != p.Name || old.Catches != p.Catches) {
			pids += " " + strconv.Itoa(p.PID)
		}
	}
	var lines, neighbours []string
	var err error
	if pids != "" && r.scope != allProcesses {
		neighbours, err = r.ask(ctx, "neighbours"+pids)
	}
	if pids != "" && err == nil {
		lines, err = r.ask(ctx, "commands"+pids)
	}
	if err != nil {
		return err
	}
	commands := map[string]string{}
	for _, line := range lines {
		pid, command, _ := strings.Cut(line, " ")
		commands[pid] = command
	}
	known := map[processID]process{}
	for _, p := range live {
		pid := strconv.Itoa(p.PID)
		switch old, ok := r.known[p.id]; {
		case commands[pid] != "":
			p.Runs = runs(p.Name, commands[pid])
			p.foreign = strings.HasSuffix(commands[pid], strings.Join(shellCommand, "")) ||
				r.scope != allProcesses && slices.Contains(neighbours, pid) != (r.scope == sameContainer)
		case ok:
			p.Runs, p.foreign = old.Runs, old.foreign
		case p.PID != 1 || r.scope == sameContainer:
			continue // it has exited since
		}
		known[p.id] = p
	}
	r.known = known
	return nil
}

// processes lists the container's own. If there are too many, it keeps the first and those nearest to it.
func (r *reader) processes() (list []recording.Process) {
	own := slices.DeleteFunc(slices.Collect(maps.Values(r.known)), func(p process) bool { return p.foreign })
	slices.SortFunc(own, func(a, b process) int { return cmp.Or(cmp.Compare(a.id.started, b.id.started), a.PID-b.PID) })
	// A parent is older than its children, so one pass finds each depth.
	depth := map[int]int{}
	for _, p := range own {
		if r.first == (processID{}) && p.Parent == 0 && (p.PID == 1 || r.scope == sameContainer) {
			r.first = p.id
		}
		if p.First = p.id == r.first; p.First {
			depth[p.PID] = 1
		} else {
			// A hook, a probe or an orphan of the pod's counts as a grandchild.
			depth[p.PID] = cmp.Or(depth[p.Parent], 2) + 1
		}
		list = append(list, p.Process)
	}
	slices.SortStableFunc(list, func(a, b recording.Process) int { return depth[a.PID] - depth[b.PID] })
	list = list[:min(len(list), mostProcesses)]
	slices.SortFunc(list, func(a, b recording.Process) int { return a.PID - b.PID })
	return list
}

// stat is a line of /proc/PID/stat. Its masks have signals 1 to 31 only.
type stat struct {
	process
	live bool
	cpu  time.Duration
}

func parseStat(line string) (s stat, ok bool) {
	// The name may hold any character.
	open, end := strings.Index(line, " ("), strings.LastIndex(line, ") ")
	if open < 0 || end < open {
		return s, false
	}
	fields := strings.Fields(line[end+1:])
	if len(fields) < 32 {
		return s, false
	}
	// n is the field's number in proc_pid_stat(5).
	field := func(n int) uint64 {
		value, _ := strconv.ParseUint(fields[n-3], 10, 64)
		return value
	}
	pid, err := strconv.Atoi(line[:open])
	// A program that sets its title, as npm does, puts arguments after a space.
	name, _, _ := strings.Cut(line[open+2:end], " ")
	s.Process = recording.Process{
		PID: pid, Parent: int(field(4)), Name: strings.ToValidUTF8(strings.TrimSuffix(name, ":"), ""),
		Blocks: field(32), Ignores: field(33), Catches: field(34),
	}
	s.id, s.live = processID{pid, field(22)}, fields[0] != "Z" && fields[0] != "X"
	s.cpu = time.Duration(field(14)+field(15)+field(16)+field(17)) * tick
	return s, err == nil
}

// afterColon reads the second half of a pair of hexadecimal numbers in a socket table.
func afterColon(pair string) int {
	_, second, _ := strings.Cut(pair, ":")
	value, _ := strconv.ParseUint(second, 16, 31)
	return int(value)
}
