package recording

import "time"

// Inside is what /proc showed within one container. Each fact is a whole reading, and only those that differ
// from the one before are recorded.
type Inside struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// Since is when the reading before this one was taken, so the change came between then and the fact's time.
	Since time.Duration `json:"since,omitempty"`
	// Processes leaves rollprobe's own out. They are in the order of their ids.
	Processes []Process `json:"processes,omitempty"`
	// Listeners are the pod's, whichever container has them.
	Listeners []Listener `json:"listeners,omitempty"`
	// Shell is set when the container's own image has sh and sleep, so that a hook can use them.
	Shell bool `json:"shell,omitempty"`
	// Stopped is set, with no processes, when the container has ended.
	Stopped bool `json:"stopped,omitempty"`
	// Problem says why the container is not read, or no longer. With no Pod, it is about all of them.
	Problem string `json:"problem,omitempty"`
}

// Process is a live process in a container.
type Process struct {
	PID int `json:"pid"`
	// Parent is 0 for one that the runtime started: the first process, a hook or a probe.
	Parent int `json:"parent,omitempty"`
	// First marks the container's first process, which gets its stop signal.
	First bool `json:"first,omitempty"`
	// Name is the kernel's name for it, up to any space. Runs is a well-known server that its command line names, which is not recorded.
	Name string `json:"name"`
	Runs string `json:"runs,omitempty"`
	// Catches, Ignores and Blocks are SigCgt, SigIgn and SigBlk: bit n-1 stands for signal n, up to 31.
	Catches uint64 `json:"catches,omitempty"`
	Ignores uint64 `json:"ignores,omitempty"`
	Blocks  uint64 `json:"blocks,omitempty"`
}

// Listener is a listening TCP port, with the connections that waited in its accept queue.
type Listener struct {
	Port   int `json:"port"`
	Queued int `json:"queued,omitempty"`
}

// Accepted lists dropped requests whose connections were found in a pod's own socket table.
type Accepted struct {
	Pod  string   `json:"pod"`
	Seqs []uint64 `json:"seqs"`
}
