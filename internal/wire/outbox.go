package wire

// OutboxStats describes the rows that are in the outbox of a server.
type OutboxStats struct {
	// Waiting counts the rows that are yet to be sent, and Retrying those of them that were refused.
	Waiting  int `json:"waiting"`
	Retrying int `json:"retrying"`
	// OldestAge is how long ago the oldest waiting row was written.
	OldestAge Duration `json:"oldest_age"`
	// Parked counts the rows that can never be sent, and ParkedCancels those of them that are no schedules.
	Parked        int `json:"parked"`
	ParkedCancels int `json:"parked_cancels"`
	// Unrelayed has the other namespaces whose rows no relay takes.
	Unrelayed []UnrelayedRows `json:"unrelayed,omitempty"`
	// Problem says why the table cannot be read. The counts are then zero.
	Problem string `json:"problem,omitempty"`
}

// UnrelayedRows counts the rows of a namespace that have lain untouched for over a minute.
type UnrelayedRows struct {
	Namespace string `json:"namespace"`
	Rows      int    `json:"rows"`
}

// OutboxPage answers GET /v1/outbox?cursor=. It has the rows that have failed, oldest first.
// NextCursor is empty on the last page. An earlier one may be short.
type OutboxPage struct {
	Rows       []OutboxRow `json:"rows"`
	NextCursor string      `json:"next_cursor"`
}

// OutboxRow is a row that is parked, or waits for a retry.
type OutboxRow struct {
	Row      int64  `json:"row"`
	Parked   bool   `json:"parked"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error"`
	// Operation is empty if the command is too damaged to tell.
	Operation string `json:"operation"`
	Kind      string `json:"kind"`
	Key       string `json:"key"`
	// Command and Payload are text, since they may not be JSON. Encrypted is set in place of a payload that
	// the server cannot decode.
	Command   string `json:"command"`
	Payload   string `json:"payload,omitempty"`
	Encrypted bool   `json:"encrypted,omitempty"`
}

// DiscardRequest is the body of POST /v1/outbox/discard.
type DiscardRequest struct {
	Row int `json:"row"`
}

// DiscardResult answers POST /v1/outbox/discard. Discarded is false if there is no such row, or it has not failed.
type DiscardResult struct {
	Discarded bool `json:"discarded"`
}
