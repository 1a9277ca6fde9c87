package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/broker/snapshot"
	"github.com/unless/unless/internal/rules"
)

// lastingControlKeys are the keys of the control bucket that say more than who does what at the moment.
var lastingControlKeys = []string{PauseKey(">"), "hold.>", "busy.>", "rate.>"}

// Describe returns the manifest of a backup of the namespace as it is now. The caller gives it an id.
func (s *Namespace) Describe(ctx context.Context) (manifest backupfile.Manifest, err error) {
	manifest.Namespace = s.Name
	// The groups and sources come before the logs, so that no position is ahead of its log.
	if manifest.Groups, err = s.readKeys(ctx, "GROUPS", "place.>", SourceKeys+">"); err != nil {
		return manifest, err
	}
	first, err := s.LogInfo(ctx, 0)
	if err != nil {
		return manifest, err
	}
	manifest.TakenAt = first.TimeStamp.UTC()
	logs, err := s.consistentEnds(ctx)
	if err != nil {
		return manifest, err
	}
	for _, log := range logs {
		state := log.State
		extent := backupfile.Shard{First: state.FirstSeq, Last: state.LastSeq, Records: state.Msgs, Bytes: state.Bytes}
		manifest.Shards = append(manifest.Shards, extent)
	}
	// The settings come after the logs, so that they have the key of each encrypted record.
	if first, err = s.LogInfo(ctx, 0); err != nil {
		return manifest, err
	}
	manifest.Settings = lastingSettings(first.Config.Metadata)
	manifest.Control, err = s.readKeys(ctx, "CONTROL", lastingControlKeys...)
	return manifest, err
}

// consistentEnds returns ends of the logs at which no operation by tag or tenant knows of more than the others have.
//
// An operation's record notes where every shard ended, and that its steps in them are done. If a backup had such a
// record but less of another shard, those steps would be lost, and later schedules would reuse sequences that the
// operation covers. So the ends count only if no operation was written while they were read.
func (s *Namespace) consistentEnds(ctx context.Context) ([]*jetstream.StreamInfo, error) {
	for backoff := (retry.Backoff{}); ; {
		before, err := askShards(ctx, s, s.lastOperation)
		if err != nil {
			return nil, err
		}
		ends, err := askShards(ctx, s, s.LogInfo)
		if err != nil {
			return nil, err
		}
		after, err := askShards(ctx, s, s.lastOperation)
		if err != nil || slices.Equal(before, after) {
			return ends, err
		}
		if err := backoff.Wait(ctx); err != nil {
			return nil, fmt.Errorf("wait for a moment between the steps of cancel-alls and erase-alls: %w", err)
		}
	}
}

func askShards[T any](ctx context.Context, s *Namespace, ask func(context.Context, int) (T, error)) ([]T, error) {
	answers := make([]T, len(s.handles.Logs))
	var asking errgroup.Group
	for shard := range answers {
		asking.Go(func() (err error) {
			answers[shard], err = ask(ctx, shard)
			return err
		})
	}
	return answers, asking.Wait()
}

func (s *Namespace) lastOperation(ctx context.Context, shard int) (seq uint64, err error) {
	msg, err := Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.handles.Logs[shard].GetLastMsgForSubject(ctx, s.LogPrefix(shard)+rules.OperationsKind+".*")
	})
	if msg == nil {
		return 0, err
	}
	return msg.Sequence, nil
}

// lastingSettings leaves out what is the broker's own, or is about one copy of the namespace.
func lastingSettings(metadata map[string]string) map[string]string {
	settings := map[string]string{}
	for name, value := range metadata {
		passing := name == metaPausedUntil || name == metaRestoredFrom || name == "unless.torn_bytes"
		if strings.HasPrefix(name, "unless.") && !passing {
			settings[name] = value
		}
	}
	return settings
}

// readKeys returns the keys that match and have a value. It reads them one by one, since
// a snapshot of a bucket lacks each key that gets a new value while it is taken.
func (s *Namespace) readKeys(ctx context.Context, bucket string, patterns ...string) (map[string][]byte, error) {
	stream, err := s.find(ctx, "KV_"+s.StreamName(bucket))
	if stream == nil {
		return nil, err
	}
	if stream, err = s.withCurrentReads(ctx, stream); err != nil {
		return nil, err
	}
	prefix := "$KV." + s.StreamName(bucket) + "."
	values := map[string][]byte{}
	for _, pattern := range patterns {
		info, err := retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
			info, err := stream.Info(ctx, jetstream.WithSubjectFilter(prefix+pattern))
			if err != nil {
				return nil, err
			}
			return info, checkLed(info)
		})
		if err != nil {
			return nil, fmt.Errorf("list the bucket %s: %w", bucket, err)
		}
		for subject := range info.State.Subjects {
			msg, err := Read(ctx, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
				return stream.GetLastMsgForSubject(ctx, subject)
			})
			if err != nil {
				return nil, fmt.Errorf("read the bucket %s: %w", bucket, err)
			}
			if msg != nil && len(msg.Data) > 0 {
				values[strings.TrimPrefix(subject, prefix)] = msg.Data
			}
		}
	}
	return values, nil
}

// ReadLog calls each with a shard's messages up to the end of its extent, and fails if any is lacking.
func (s *Namespace) ReadLog(
	ctx context.Context, shard int, extent backupfile.Shard, each func(*backupfile.Message) error,
) error {
	// A snapshot is asked of the leader, and only this waits for there to be one.
	brief, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if _, err := s.LogInfo(brief, shard); err != nil {
		return err
	}
	var records uint64
	err := s.snapshots().Read(ctx, s.logName(shard), func(message *backupfile.Message) error {
		if message.Seq > extent.Last {
			return nil
		}
		records++
		return each(message)
	})
	if err == nil && !extent.Admits(records) {
		err = fmt.Errorf("only %d of its %d records could be read, as the others are damaged or were removed meanwhile",
			records, extent.Records)
	}
	if err != nil {
		return fmt.Errorf("shard %d: %w", shard, err)
	}
	return nil
}

// CheckStillClosed fails unless every log is closed, and has taken nothing since the manifest was made.
func (s *Namespace) CheckStillClosed(ctx context.Context, manifest backupfile.Manifest) error {
	logs, err := askShards(ctx, s, s.LogInfo)
	if err != nil {
		return err
	}
	for shard, log := range logs {
		if !isClosed(log.Config) || log.State.LastSeq != manifest.Shards[shard].Last {
			return errors.New("the namespace did not stay closed, perhaps because of a repair")
		}
	}
	return nil
}

// CheckMaySnapshot names the permission that only a backup and a restore need, if it is missing.
func (s *Namespace) CheckMaySnapshot(ctx context.Context) error {
	return s.require(ctx, []permission{{pattern: "$JS.SNAPSHOT.>", stem: "$JS.SNAPSHOT."}})
}

func (s *Namespace) snapshots() snapshot.API {
	prefix, _ := s.apiPrefix()
	return snapshot.API{Conn: s.handles.Conn, Prefix: prefix}
}
