package erase

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/keylock"
)

const paddingBytes = 256 << 10

var errLimitTooSmall = errors.New("that needs a storage limit of at least 16 MiB")

// padder fills the broker's blocks. Bytes that no delete can reach leave the disk only with their whole block.
type padder struct {
	log *eventlog.Store
	// turns has a lock for each shard, which also guards its entry in closedOn.
	turns keylock.Locks
	// closedOn has, for each shard, the number of the connection, from 1, on which closeLastBlock did its work.
	closedOn []uint64
}

func newPadder(log *eventlog.Store) *padder {
	return &padder{log: log, closedOn: make([]uint64, log.Shards())}
}

// closeLastBlock pads the log by a block. The broker notes a delete before it overwrites the record, so if it dies
// between the two, the bytes stay until their block is dropped, and a cut never drops the last. As its death
// also ends the connection, once on each connection is enough, however many erases were cut short.
func (p *padder) closeLastBlock(ctx context.Context, shard int) error {
	if err := p.turns.Lock(ctx, strconv.Itoa(shard)); err != nil {
		return err
	}
	defer p.turns.Unlock(strconv.Itoa(shard))
	connection := p.log.Reconnects() + 1
	if p.closedOn[shard] == connection {
		return nil
	}
	if err := p.pad(ctx, shard, eventlog.BlockBytes); err != nil {
		return err
	}
	p.closedOn[shard] = connection
	return nil
}

// closeFirstBlock pads a small log until the broker has begun another block. The bytes of a record that
// was cut stay in the first block until a cut gets past that block's end, which a quiet log would never reach.
func (p *padder) closeFirstBlock(ctx context.Context, shard int) error {
	if err := p.turns.Lock(ctx, strconv.Itoa(shard)); err != nil {
		return err
	}
	defer p.turns.Unlock(strconv.Itoa(shard))
	info, err := p.log.Namespace().LogInfo(ctx, shard)
	if err != nil || info.State.Bytes > eventlog.BlockBytes {
		return err
	}
	return p.pad(ctx, shard, int64(eventlog.BlockBytes-info.State.Bytes))
}

func (p *padder) pad(ctx context.Context, shard int, missing int64) error {
	survey, err := p.log.Namespace().Survey(ctx, time.Now)
	switch {
	case err != nil:
		return err
	case survey.Limit > 0 && survey.Limit < 2*eventlog.BlockBytes:
		return errLimitTooSmall
	case survey.Room <= missing:
		return fmt.Errorf("%w: %d KiB are needed", eventlog.ErrStorageFull, missing>>10)
	}
	for ; missing >= 0; missing -= paddingBytes {
		if err := p.log.AppendPadding(ctx, shard, paddingBytes); err != nil {
			return err
		}
	}
	return nil
}
