package action

// Outcome is the answer to a command. It is never an error.
type Outcome string

// The outcomes. Each command's doc comment says which it gives, and when.
const (
	Scheduled      Outcome = "scheduled"
	Duplicate      Outcome = "duplicate"
	Stale          Outcome = "stale"
	Cancelled      Outcome = "cancelled"
	Registered     Outcome = "registered"
	Compensating   Outcome = "compensating"
	Stopping       Outcome = "stopping"
	TooLate        Outcome = "too_late"
	Rescheduled    Outcome = "rescheduled"
	Retried        Outcome = "retried"
	NotCompensable Outcome = "not_compensable"
	Erased         Outcome = "erased"
	NotFound       Outcome = "not_found"
)

// Answer is a command's outcome for one action, with the action as it then stood.
type Answer struct {
	Outcome Outcome
	Action  Action
}
