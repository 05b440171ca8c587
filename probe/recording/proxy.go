package recording

// Application is the Request.Author of an error that has the form of the good answers, and so is not a proxy's own page.
const Application = "application"

// NoBackend is the Detail of a proxy's error page that says that it had no pod to try.
const NoBackend = "the proxy had no pod to try"

// AccessLog sums up one proxy's log. Only lines about this run's own requests count.
type AccessLog struct {
	// Source is a file's base name, or a workload such as deployment/front.
	Source string `json:"source"`
	Format string `json:"format,omitempty"`
	// Matched counts the requests that it has.
	Matched int `json:"matched"`
	// Upstreams are the addresses that the proxy sent them to.
	Upstreams []Upstream `json:"upstreams,omitempty"`
	// Problem says what the log lacks, and how to add it.
	Problem string `json:"problem,omitempty"`
}

// Upstream is an address, or a pod's name, with the first and the last request that a proxy tried there.
type Upstream struct {
	Peer  string `json:"peer"`
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
}

// Logged is what a proxy logged of one request. It is recorded for those that were dropped or retried.
type Logged struct {
	Seq uint64 `json:"seq"`
	// Attempts are in order. Where the log names only the last, the others have no Peer.
	Attempts []Attempt `json:"attempts,omitempty"`
	// NoBackend is set when the log shows that the proxy had no pod to try.
	NoBackend bool `json:"noBackend,omitempty"`
}

// Attempt is one try of a proxy's.
type Attempt struct {
	// Peer is an address with no port, or a pod's name.
	Peer string `json:"peer,omitempty"`
	// Outcome is Refused, Unreachable (no connection, in time or at all), Reset (closed during the request),
	// Timeout (connected, and no answer in time) or Application (it answered). It is empty where the log does not tell.
	Outcome string `json:"outcome,omitempty"`
}
