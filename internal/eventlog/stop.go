package eventlog

// NudgeStop is the topic of [Store.AskToStop]. Its message is the kind, a space and the key.
const NudgeStop = "stop"

// AskToStop tells whoever runs a timeline's action to look at the log now, not at its next renewal.
func (s *Store) AskToStop(kind, key string) { s.ns.Nudge(NudgeStop, []byte(kind+" "+key)) }
