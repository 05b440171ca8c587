package timeline

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// Container is what the inside view showed of one container.
type Container struct {
	// Processes are its first process and that one's descendants, as they were before the pod's deletion.
	Processes []recording.Process
	// Shell is set when a hook can use sh and sleep.
	Shell bool
	// Stopped is when it ended, after the pod's deletion.
	Stopped Span
	// Exits are when some of Processes ended before the container did. Reloaded is set if the server then started new workers.
	Exits    []Span
	Reloaded bool

	// LastStart is when the latest of Processes was first seen, if that was after the first reading.
	LastStart time.Duration

	latest []recording.Process
	// hookRan is set while a process that the runtime started is running.
	hookRan bool
}

func (r *Run) readInside(facts []recording.Fact) {
	listened := map[*Pod][]recording.Fact{}
	for _, fact := range facts {
		reading := fact.Inside
		if reading == nil {
			continue
		}
		pod := r.byUID[reading.Pod]
		if r.InsideProblem = cmp.Or(r.InsideProblem, reading.Problem); pod == nil || reading.Problem != "" {
			continue
		}
		changed := Span{min(max(0, reading.Since), fact.At), fact.At}
		if pod.Inside[reading.Container] == nil {
			pod.Inside[reading.Container] = &Container{Stopped: never}
		}
		pod.Inside[reading.Container].update(reading, changed, fact.At >= pod.Deleted.From)
		if reading.Container == pod.Server().Name {
			listened[pod] = append(listened[pod], fact)
		}
	}
	for pod, readings := range listened {
		pod.readListeners(readings)
		pod.findExit()
	}
}

func (c *Container) update(reading *recording.Inside, changed Span, deleted bool) {
	now := family(reading.Processes)
	switch {
	case reading.Stopped && deleted:
		c.Stopped = changed
		return
	case reading.Stopped:
		return
	case !deleted || c.Processes == nil:
		if c.Processes != nil && slices.ContainsFunc(now, func(p recording.Process) bool { return !has(c.Processes, p) }) {
			c.LastStart = changed.To
		}
		c.Processes = now
	case slices.ContainsFunc(c.Processes, func(p recording.Process) bool { return has(c.latest, p) && !has(now, p) }):
		c.Exits = append(c.Exits, changed)
	}
	server := c.Server()
	isNewWorker := func(p recording.Process) bool {
		return p.Parent == server.PID && p.Name == server.Name && !has(c.Processes, p)
	}
	c.Reloaded = c.Reloaded || len(c.Exits) > 0 && slices.ContainsFunc(now, isNewWorker)
	c.latest, c.Shell, c.hookRan = now, reading.Shell, len(now) < len(reading.Processes)
}

func has(processes []recording.Process, process recording.Process) bool {
	return slices.ContainsFunc(processes, func(p recording.Process) bool { return p.PID == process.PID })
}

// family returns the first process and its descendants, with parents before their children.
func family(processes []recording.Process) (found []recording.Process) {
	const most = 256 // a reading has far fewer, unless it is forged
	processes = processes[:min(most, len(processes))]
	if i := slices.IndexFunc(processes, func(p recording.Process) bool { return p.First }); i >= 0 {
		found = append(found, processes[i])
	}
	for i := 0; i < len(found); i++ {
		for _, p := range processes {
			if p.Parent == found[i].PID && !has(found, p) {
				found = append(found, p)
			}
		}
	}
	return found
}

var (
	// inits pass a signal on to their child, and wait for it.
	inits     = []string{"tini", "tini-static", "docker-init", "dumb-init", "catatonit"}
	launchers = []string{"sh", "bash", "dash", "ash", "su", "sudo", "runuser", "make", "npm", "yarn", "pnpm", "pm2", "supervisord"}
	// proxies take the connections where they share a container with another server.
	proxies = []string{"nginx", "httpd", "haproxy", "envoy", "traefik", "caddy"}
	idlers  = []string{"sleep", "tail", "tee", "cat"}
)

// Server is the process that serves requests, or the zero Process if none was seen.
func (c *Container) Server() recording.Process {
	if i := slices.IndexFunc(c.Processes, func(p recording.Process) bool { return slices.Contains(proxies, p.Runs) }); i >= 0 {
		return c.Processes[i]
	}
	for _, p := range c.Processes {
		if p.Runs != "" && !slices.Contains(launchers, p.Runs) {
			return p
		}
	}
	for _, p := range c.Processes {
		known := slices.Contains(slices.Concat(inits, launchers, idlers), cmp.Or(p.Runs, p.Name))
		// A start script has its own name, so it is known by its suffix, or by having a child and no handler.
		script := strings.HasSuffix(p.Name, ".sh") ||
			!HandlesTerm(p) && slices.ContainsFunc(c.Processes, func(child recording.Process) bool { return child.Parent == p.PID })
		if !known && !script {
			return p
		}
	}
	return recording.Process{}
}

// Wrapper returns the process that gets the stop signal in the server's place, if there is one.
func (c *Container) Wrapper() (wrapper recording.Process, found bool) {
	server := c.Server()
	if i := slices.IndexFunc(c.Processes, func(p recording.Process) bool { return !slices.Contains(inits, p.Name) }); i >= 0 {
		wrapper = c.Processes[i]
	}
	return wrapper, server.PID != 0 && wrapper.PID != server.PID
}

// HandlesTerm reports whether a process catches SIGTERM, or blocks it in order to wait for it.
func HandlesTerm(p recording.Process) bool { return (p.Catches|p.Blocks)&(1<<(15-1)) != 0 }

// View returns what was seen in a container. It is empty, never nil, if the container was not read.
func (p *Pod) View(container string) *Container {
	return cmp.Or(p.Inside[container], &unread)
}

var unread = Container{Stopped: never}

// ServerView is the View of the serving container.
func (p *Pod) ServerView() *Container { return p.View(p.Server().Name) }

// StoppedByHook reports whether a preStop hook signalled the server and the container then ended cleanly.
// It then does not matter which process gets the stop signal.
func (p *Pod) StoppedByHook() bool {
	server := p.Server()
	exit, known := p.Exits[server.Name]
	return server.PreStop != nil && server.PreStop.OnlyStops && known && exit.Code == 0
}

// MissedSignal reports whether another process got the stop signal in the server's place, and no hook made up for that.
func (p *Pod) MissedSignal() bool {
	_, wrapped := p.ServerView().Wrapper()
	return wrapped && !p.StoppedByHook()
}

// readListeners follows the accept queue. Where no direct connection reached the pod, the readings stand in for those.
func (p *Pod) readListeners(readings []recording.Fact) {
	standIn, state := !p.Checked && p.Spec.Port != 0, ""
	var checks []Check
	listening := map[int]bool{}
	for i, fact := range readings {
		if since := fact.Inside.Since; i > 0 && since > readings[i-1].At && since < fact.At {
			checks = append(checks, Check{At(since), state})
		}
		queued := 0
		state = recording.Refused
		for _, listener := range fact.Inside.Listeners {
			if listener.Port == p.Spec.Port {
				state, queued = "", queued+listener.Queued
			} else if !listening[listener.Port] && i > 0 && fact.At < p.Deleted.From {
				p.LastOpened = fact.At
			}
			listening[listener.Port] = true
		}
		checks, p.queue = append(checks, Check{At(fact.At), state}), append(p.queue, Step{fact.At, queued})
	}
	if standIn && slices.ContainsFunc(checks, func(c Check) bool { return c.Error == "" }) {
		p.connects[p.Spec.Port], p.Checked = checks, true
	}
}

// Queued is the most connections that were seen waiting to be accepted during a span, or 0 if there was no queue.
func (p *Pod) Queued(during Span) (most int) {
	first := sort.Search(len(p.queue), func(i int) bool { return p.queue[i].At > during.From })
	for _, step := range p.queue[max(0, first-1):] {
		if step.At > during.To {
			break
		}
		most = max(most, step.Count)
	}
	// On the lab, a reading of an idle server now and then catches one or two as they arrive.
	if most < 3 {
		return 0
	}
	return most
}

// findExit dates the pod's exit by its containers' own, which the kubelet reports seconds later.
func (p *Pod) findExit() {
	var last Span
	for _, container := range p.Spec.Containers {
		stopped := p.View(container.Name).Stopped
		last = Span{max(last.From, stopped.From), max(last.To, stopped.To)}
	}
	if last.To < p.Exited.To && last.To >= p.Deleted.From {
		p.Exited = Span{max(last.From, p.Deleted.From), last.To}
	}
}
