package rules

// Output is what a handler leaves for those who read its action. The zero value is none.
type Output struct {
	Data []byte
	// Encoded says that a codec made Data.
	Encoded bool
	// Lost is set in place of Data if there was an output that cannot be kept.
	Lost OutputLoss
}

// OutputLoss is why an output was not kept. It is the reason of the TaskCompleted.
type OutputLoss string

// The losses. None fails the attempt, since that would repeat finished work.
const (
	OutputTooLarge     OutputLoss = "output_too_large"
	OutputUnreadable   OutputLoss = "output_unreadable"
	OutputNotEncrypted OutputLoss = "output_not_encrypted"
	OutputNoRoom       OutputLoss = "output_no_room"
)

// storeWith puts the output into the record of a completion.
func (o Output) storeWith(d *decider, completed *Event) {
	d.Data = o.Data
	completed.HasOutput = len(o.Data) > 0
	completed.Reason = string(o.Lost)
}
