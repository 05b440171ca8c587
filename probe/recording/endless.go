package recording

// Words for load that runs without end, and is cut into recordings.
const (
	// Steady is the phase of a request that was due in no rollout.
	Steady = "steady"
	// BetweenRollouts is the Workload.Trigger of a recording that holds no rollout.
	// Its Trigger fact, if it has one, marks when pods began to change for another reason.
	BetweenRollouts = "between rollouts"
	// JoinedLate is the End.Abort of a rollout that had begun before the load.
	JoinedLate = "joined-late"
)
