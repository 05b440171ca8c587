package recording

// End closes a recording. With neither Abort nor Stall, the run went to its end.
type End struct {
	// Abort says why the run could not be measured.
	Abort string `json:"abort,omitempty"`
	// Stall says why the rollout did not finish. Failed is set when it never will.
	Stall   string `json:"stall,omitempty"`
	Failed  bool   `json:"failed,omitempty"`
	Message string `json:"message,omitempty"`
}

// Reasons for End.Abort.
const (
	DeadBaseline = "dead-baseline"
	NoRollout    = "no-pod-replaced"
	Interrupted  = "interrupted"
	ClusterLost  = "cluster-lost"
	AgentLost    = "agent-lost"
	TriggerError = "trigger-failed"
	RecordError  = "recording-failed"
	RateNotHeld  = "rate-not-held"
	Disturbed    = "disturbed"
	// LoadMissedPods means that the answers did not come from the workload's pods.
	LoadMissedPods = "load-missed-pods"
	// TargetDeleted means that the workload, or a Service on the way to it, was deleted.
	TargetDeleted = "target-deleted"
)

// Reasons for End.Stall.
const (
	ImagePull        = "image-pull"
	CrashLoop        = "crash-loop"
	NeverReady       = "never-ready"
	Unschedulable    = "unschedulable"
	Quota            = "quota"
	Paused           = "paused"
	ProgressDeadline = "progress-deadline"
	TimedOut         = "timeout"
	// CreateFailed means that the controller may not create pods, for a reason other than quota.
	CreateFailed = "create-failed"
	// Aborted means that the controller gave the rollout up.
	Aborted = "aborted"
	// CommandFailed means that the deploy command failed after it had started a rollout.
	CommandFailed = "command-failed"
	// Undone means that someone else put the earlier template or image back.
	Undone = "undone"
)

// StallReasons lists them.
func StallReasons() []string {
	return []string{
		ImagePull, CrashLoop, NeverReady, Unschedulable, Quota, Paused, ProgressDeadline, TimedOut, CreateFailed, Aborted, CommandFailed, Undone,
	}
}
