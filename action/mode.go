package action

// Mode says what a schedule does about the other actions of its key.
type Mode string

const (
	// ModeReplace cancels the earlier actions that have not fired: a hold that is extended. It is the default.
	ModeReplace Mode = "replace"
	// ModeAdd leaves actions with other fire times alone: three reminders for one appointment.
	ModeAdd Mode = "add"
	// ModeKeep schedules only if no action is waiting.
	ModeKeep Mode = "keep"
	// ModeDebounce gives the key's debounced action the new payload and fire time,
	// as long as it has not started: reindex a document once its edits stop.
	ModeDebounce Mode = "debounce"
	// ModeDigest adds the payload as an item to the key's digest, which fires as a debounced action does.
	// Its handler gets all the items: one mail for the comments of an hour.
	ModeDigest Mode = "digest"
)
