package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker/retry"
)

const (
	// uploadBytes is small because the broker gives up if it takes 5 seconds over one piece, and it may sync each message.
	uploadBytes = 64 << 10
	// The broker keeps each block in memory for 10 seconds after it has written it. So only this pace bounds its memory.
	bytesPerSecond = 16_000_000
	// catchUpWithin is how far an upload may make up for having been slower.
	catchUpWithin = 100 * time.Millisecond
)

// Upload is a stream that is being made from its messages. They keep their sequences and times.
type Upload struct {
	api     API
	subject string
	packed  bytes.Buffer
	packer  *s2.Writer
	// nextAt is when the pace allows the next piece.
	nextAt time.Time
}

// Upload begins to make a stream, which must not exist. If it is not finished, a part of the stream may be left.
func (a API) Upload(ctx context.Context, config jetstream.StreamConfig, extent backupfile.Shard) (*Upload, error) {
	state, err := json.Marshal(map[string]uint64{
		"first_seq": extent.First, "last_seq": extent.Last, "messages": extent.Records, "bytes": extent.Bytes,
	})
	if err != nil {
		return nil, err
	}
	started, err := a.start(ctx, "RESTORE", config.Name, map[string]any{"config": config, "state": json.RawMessage(state)})
	if err != nil {
		return nil, err
	}
	u := &Upload{api: a, subject: started.DeliverSubject}
	u.packer = s2.NewWriter(&u.packed, s2.WriterConcurrency(1), s2.WriterBlockSize(uploadBytes))
	first := backupfile.Message{Subject: stateName, Content: state}
	return u, u.Send(ctx, first.AppendTo([]byte(signature)))
}

// deliver allows for a cluster, where the answer that names the subject can come before this server knows who listens.
func (u *Upload) deliver(ctx context.Context, piece []byte) error {
	for began, backoff := time.Now(), (retry.Backoff{}); ; {
		_, err := u.api.request(ctx, patience, u.subject, piece)
		if !errors.Is(err, nats.ErrNoResponders) || time.Since(began) > retry.Patience || backoff.Wait(ctx) != nil {
			return err
		}
	}
}

// Send takes encoded messages.
func (u *Upload) Send(ctx context.Context, messages []byte) error {
	for piece := range slices.Chunk(messages, uploadBytes) {
		if err := u.pace(ctx, len(piece)); err != nil {
			return err
		}
		u.packed.Reset()
		if _, err := u.packer.Write(piece); err != nil {
			return err
		}
		if err := u.packer.Flush(); err != nil {
			return err
		}
		if err := u.deliver(ctx, u.packed.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

func (u *Upload) pace(ctx context.Context, size int) error {
	if earliest := time.Now().Add(-catchUpWithin); u.nextAt.Before(earliest) {
		u.nextAt = earliest
	}
	wait := time.Until(u.nextAt)
	u.nextAt = u.nextAt.Add(time.Duration(size) * time.Second / bytesPerSecond)
	return retry.Pause(ctx, wait)
}

// Finish returns once the stream's leader has all of it.
func (u *Upload) Finish(ctx context.Context) error {
	if err := u.Send(ctx, new(backupfile.Message).AppendTo(nil)); err != nil {
		return err
	}
	_, err := u.api.request(ctx, patience, u.subject, nil)
	return err
}
