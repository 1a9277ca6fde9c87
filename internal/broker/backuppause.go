package broker

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/kv"
	"github.com/unless/unless/internal/broker/retry"
)

// backupsKey is in the control bucket. It lies apart from an operator's pause of cleaning, so neither ends the other.
const backupsKey = "backups"

// backupPauses has, for each backup that is under way, the time at which its pause of cleaning lapses.
type backupPauses map[string]time.Time

// PauseForBackup sets the time until which one backup keeps records from being removed. The zero time ends its pause.
func (s *Namespace) PauseForBackup(ctx context.Context, id string, until, now time.Time) error {
	for backoff := (retry.Backoff{}); ; {
		err := retry.Do(ctx, func(ctx context.Context) error {
			value, revision, err := kv.Load(ctx, s.handles.Control, backupsKey)
			if err != nil {
				return err
			}
			pauses := decodeBackupPauses(value)
			pauses[id] = until
			maps.DeleteFunc(pauses, func(_ string, lapses time.Time) bool { return !lapses.After(now) })
			if value, err = json.Marshal(pauses); err != nil {
				return err
			}
			_, err = kv.Swap(ctx, s.handles.Control, backupsKey, value, revision)
			return err
		})
		if !retry.Conflict(err) {
			return err
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

// refreshBackupPauses takes a bucket that is gone for no pause. A backup fails if a record is removed from under it.
func (s *Namespace) refreshBackupPauses(ctx context.Context) error {
	subject := "$KV." + s.StreamName("CONTROL") + "." + backupsKey
	msg, err := Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		msg, err := s.control.GetLastMsgForSubject(ctx, subject)
		if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) {
			return nil, nil
		}
		return msg, err
	})
	if err != nil {
		return err
	}
	var until time.Time
	if msg != nil {
		for _, lapses := range decodeBackupPauses(msg.Data) {
			if lapses.After(until) {
				until = lapses
			}
		}
	}
	s.backupsUntil.Store(&until)
	return nil
}

func (s *Namespace) pausedByBackup(now time.Time) bool {
	until := s.backupsUntil.Load()
	return until != nil && now.Before(*until)
}

func decodeBackupPauses(value []byte) backupPauses {
	var pauses backupPauses
	if json.Unmarshal(value, &pauses) != nil || pauses == nil {
		return backupPauses{}
	}
	return pauses
}
