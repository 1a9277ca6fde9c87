package broker

import "github.com/nats-io/nats.go"

// Topics that more than one package uses.
const (
	// NudgeCut has the number of a shard whose head was cut.
	NudgeCut = "cut"
	// NudgeRepair says that the checkpoints have been emptied.
	NudgeRepair = "repair"
	// NudgeSettings says that the retention, or the pause of cleaning, has changed.
	NudgeSettings = "settings"
)

// Nudge tells the running processes to look at something now. It may be lost,
// so whoever listens also looks by itself from time to time.
func (s *Namespace) Nudge(topic string, data []byte) {
	_ = s.handles.Conn.Publish(s.Subject("nudge", topic), data)
}

// OnNudge calls heard, which must not block, for each nudge until stop is called.
func (s *Namespace) OnNudge(topic string, heard func(data []byte)) (stop func(), err error) {
	sub, err := s.handles.Conn.Subscribe(s.Subject("nudge", topic), func(msg *nats.Msg) { heard(msg.Data) })
	if err != nil {
		return nil, err
	}
	return func() { _ = sub.Unsubscribe() }, nil
}
