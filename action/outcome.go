package action

// Outcome is the answer to a command. It is never an error.
// Each command's doc comment says which outcomes it gives, and when.
type Outcome string

const (
	// Scheduled says that a new action waits for its fire time.
	Scheduled Outcome = "scheduled"
	// Duplicate says that nothing changed, as another action already stands for what was asked.
	Duplicate Outcome = "duplicate"
	// Stale says that nothing was scheduled, as the stamp is older than what the key remembers.
	Stale Outcome = "stale"
	// Cancelled says that the handler never started and never will.
	Cancelled Outcome = "cancelled"
	// Registered says that a cancel, a pause or a resume covers no action yet, and is remembered for one on its way.
	Registered Outcome = "registered"
	// Compensating says that the action has started, and is or will be undone.
	Compensating Outcome = "compensating"
	// Stopping says that the handler's context ends, and that no attempt follows.
	Stopping Outcome = "stopping"
	// TooLate says that the action has fired, so the command leaves it alone.
	TooLate Outcome = "too_late"
	// Rescheduled says that the action has its new fire time.
	Rescheduled Outcome = "rescheduled"
	// Updated says that the action has its new payload, and that no handler sees the old one.
	Updated Outcome = "updated"
	// Conflict says that nothing changed, as the action does not have the version that the command asked for.
	Conflict Outcome = "conflict"
	// Paused says that the countdown was stopped in time, or that the series leaves its occurrences out.
	Paused Outcome = "paused"
	// Resumed says that the countdown goes on, or that the series makes occurrences again.
	Resumed Outcome = "resumed"
	// Retried says that a parked action is back, with fresh attempts, or that its backoff or snooze was ended early.
	Retried Outcome = "retried"
	// Superseded says that an action was not retried, as a later one that replaces it has started.
	Superseded Outcome = "superseded"
	// NotCompensable says that the action has not started, or cannot be undone.
	NotCompensable Outcome = "not_compensable"
	// Erased says that the key's actions and history are gone.
	Erased Outcome = "erased"
	// Spared counts the actions that an erase-all left on its keys, as it does not cover them.
	Spared Outcome = "spared"
	// AlreadyEnded counts the actions that had run and ended when a cancel-all reached them, so that nothing was left to stop.
	AlreadyEnded Outcome = "already_ended"
	// NotFound says that the key has no action that the command could be about.
	NotFound Outcome = "not_found"
)
