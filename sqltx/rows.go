package sqltx

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/sqltx/internal/driver"
)

const (
	// batchRows bounds a relay's memory, at 256 KiB a payload, and its goroutines.
	batchRows = 200
	// lookahead is how many later rows of its key a schedule is compared with, and the bound on other reads of rows without their payloads.
	lookahead = 1000
)

// row is a row of the outbox, as a relay sees it.
type row struct {
	command.Command
	seq      int64
	stored   storedCommand
	attempts int
	// retryAt is the time before which it is not tried again.
	retryAt int64
	// unstamped says that its command has no issued_at, and tied that its written_at is another row's too.
	unstamped, tied bool
	// followed says that its key has later rows.
	followed bool
	// eraseFollows says that one of them is an erase.
	eraseFollows bool
	// behind is the last erase before it, of those of its key that are not done.
	behind *row
	// refused has the cancels and skips that take a schedule back, and wait for a retry.
	refused []*row
	// pauses has the pauses of its countdown that follow a schedule.
	pauses []*row
	// held says that it waits for a cancel-all or an erase-all.
	held bool
	// unreadable says why the command cannot be used.
	unreadable error
}

// columns returns where to scan [commandColumns], and then the others.
func (r *row) columns(others ...any) []any {
	return append([]any{&r.stored.format, &r.stored.text, &r.stored.writtenAt}, others...)
}

// lastSeq returns the number of the newest committed row, or 0.
func (o *Outbox[Tx]) lastSeq(ctx context.Context) (seq int64, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error { return scan(&seq) }, `SELECT COALESCE(MAX(seq), 0) FROM unless_outbox`)
	return seq, describe("read the outbox", err)
}

// ready returns the next rows to send, of those that have a key. Those of a newer format are left to a newer process.
func (o *Outbox[Tx]) ready(ctx context.Context, p *pass) (rows []*row, err error) {
	wanted := `NOT parked`
	if p.openOnly {
		wanted = isOpen
	}
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		var r row
		var key []byte
		err := scan(r.columns(&r.seq, &r.Kind, &key, &r.Payload, &r.attempts, &r.followed, &r.tied)...)
		if err != nil {
			return err
		}
		r.Key = string(key)
		o.decode(&r)
		if r.unreadable == nil {
			o.kinds.see(&r.Command)
		}
		rows = append(rows, &r)
		return nil
	}, `
		SELECT `+commandColumns+`, seq, kind, action_key, payload, attempts,
			EXISTS (SELECT 1 FROM unless_outbox later WHERE later.kind = this.kind AND later.action_key = this.action_key AND later.seq > this.seq),
			`+isTied+`
		FROM unless_outbox this
		WHERE namespace = $2 AND seq > $3 AND seq <= $4 AND format <= $5 AND retry_at <= $6 AND `+wanted+`
			AND (kind <> '' OR length(action_key) > 0)
		ORDER BY seq LIMIT $7`,
		[]byte{}, o.scheduler.Namespace(), p.after, p.last, rowFormat, o.scheduler.Now().UnixMicro(), batchRows)
	if err != nil || len(rows) == 0 {
		return nil, describe("read the outbox", err)
	}
	return rows, o.findRelated(ctx, rows)
}

// findRelated tells each row of the erases, and of the refused cancels and skips, that its key has in the outbox.
func (o *Outbox[Tx]) findRelated(ctx context.Context, rows []*row) error {
	args := []any{o.scheduler.Namespace(), rowFormat}
	parameter := func(value any) string {
		args = append(args, value)
		return "$" + strconv.Itoa(len(args))
	}
	var kinds, keys []string
	byKey, hasKind := make(map[address][]*row), make(map[string]bool)
	for _, r := range rows {
		at := address{r.Kind, r.Key}
		if !hasKind[r.Kind] {
			hasKind[r.Kind], kinds = true, append(kinds, parameter(r.Kind))
		}
		if byKey[at] == nil {
			keys = append(keys, parameter([]byte(r.Key)))
		}
		byKey[at] = append(byKey[at], r)
	}
	err := o.table.Query(ctx, func(scan driver.Scan) error {
		var other row
		var key []byte
		if err := scan(other.columns(&other.seq, &other.Kind, &key, &other.retryAt)...); err != nil {
			return err
		}
		other.Key = string(key)
		o.decode(&other)
		if other.unreadable != nil {
			return nil // A damaged row will be parked, so nothing may wait for it.
		}
		for _, r := range byKey[address{other.Kind, other.Key}] {
			switch {
			case other.Operation == command.Erase:
				r.noteErase(&other)
			case other.Operation == command.Pause:
				r.notePause(&other)
			case other.retryAt > 0 && len(r.refused) < lookahead && r.isTakenBackBy(&other):
				r.refused = append(r.refused, &other)
			}
		}
		return nil
	}, `
		SELECT `+commandColumns+`, seq, kind, action_key, retry_at FROM unless_outbox
		WHERE namespace = $1 AND format <= $2 AND NOT parked AND COALESCE(length(payload), 0) = 0
			AND kind IN (`+strings.Join(kinds, ", ")+`) AND action_key IN (`+strings.Join(keys, ", ")+`)`, args...)
	return describe("read the outbox", err)
}

// isTakenBackBy reports whether r is a schedule that still needs the other row, a cancel or a skip, to stop it.
func (r *row) isTakenBackBy(other *row) bool {
	switch {
	case r.unreadable != nil || r.Operation != command.Schedule:
		return false
	case r.Repeats():
		return other.overridesSeries()
	default:
		return len(r.refused) == 0 && other.Operation == command.Cancel && defeats(other, r.Command)
	}
}

// doomed reports whether a later row that is still in the outbox cancels, replaces or debounces the schedule.
func (o *Outbox[Tx]) doomed(ctx context.Context, schedule *row) (doomed bool, err error) {
	err = o.table.Query(ctx, func(scan driver.Scan) error {
		other := row{Command: command.Command{Kind: schedule.Kind, Key: schedule.Key}}
		if err := scan(other.columns()...); err != nil {
			return err
		}
		o.decode(&other)
		doomed = doomed || defeats(&other, schedule.Command)
		return nil
	}, `
		SELECT `+commandColumns+` FROM unless_outbox
		WHERE kind = $1 AND action_key = $2 AND seq > $3 AND namespace = $4 AND format <= $5 AND NOT parked
		ORDER BY seq LIMIT $6`,
		schedule.Kind, []byte(schedule.Key), schedule.seq, o.scheduler.Namespace(), rowFormat, lookahead)
	return doomed, describe("read the outbox", err)
}

func (o *Outbox[Tx]) remove(ctx context.Context, seqs []int64) (deleted int64, err error) {
	if len(seqs) == 0 {
		return 0, nil
	}
	list, err := json.Marshal(seqs)
	if err == nil {
		deleted, err = o.table.Exec(ctx, `DELETE FROM unless_outbox WHERE seq IN (`+dialectOf(o.db.Dialect()).numbers+`)`, string(list))
	}
	return deleted, describe("delete sent rows from the outbox", err)
}

// noteFailure reports false if another relay has sent or parked the row meanwhile.
func (o *Outbox[Tx]) noteFailure(ctx context.Context, seq int64, problem error, retryAt time.Time, parked bool) (noted bool, err error) {
	text := clip(strings.ReplaceAll(problem.Error(), "\x00", "\uFFFD"))
	changed, err := o.table.Exec(ctx, `
		UPDATE unless_outbox SET attempts = attempts + 1, problem = $1, retry_at = $2, parked = $3 WHERE seq = $4 AND NOT parked`,
		text, max(retryAt.UnixMicro(), 0), parked, seq)
	return changed > 0, describe("note a failure in the outbox", err)
}
