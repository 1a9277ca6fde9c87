package sqltx

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

// A written_at outside these, which are the years 1973 and 5138, is in another unit than microseconds.
const minWrittenAt, maxWrittenAt = 1e14, 1e17

// commandColumns selects what [storedCommand] holds.
const commandColumns = `format, command, written_at`

// storedCommand is a row's command as the table has it.
type storedCommand struct {
	format    int
	text      []byte
	writtenAt int64
}

// decode fills a row from its command. The row has its kind and key already, and its payload if that was read.
func (o *Outbox[Tx]) decode(r *row) {
	if r.stored.format == 1 || r.stored.format == 2 {
		r.unreadable = r.readEarlierFormat()
	} else {
		r.unreadable = o.readRequest(r)
	}
	if r.unreadable == nil {
		r.unreadable = r.checkRepeatable()
	}
}

// readEarlierFormat reads a row of format 1 or 2, whose durations are nanoseconds.
func (r *row) readEarlierFormat() error {
	column := struct {
		*command.Command
		SelectedKind string `json:"kind"`
	}{Command: &r.Command}
	if err := json.Unmarshal(r.stored.text, &column); err != nil {
		return fmt.Errorf("the command does not decode: %w", err)
	}
	if r.Operation.SelectsMany() {
		r.Kind = column.SelectedKind
	}
	if r.isOfCountdown() {
		return input.Refuse("format", "must be %d for a %s", rowFormat, r.Operation)
	}
	return checkOperation(r.Operation)
}

func checkOperation(operation command.Operation) error {
	switch operation {
	case command.Schedule, command.Cancel, command.Skip, command.Pause, command.Resume,
		command.Erase, command.CancelAll, command.EraseAll:
		return nil
	default:
		return input.Refuse("operation",
			"must be schedule, cancel, skip, pause, resume, erase, cancel_all or erase_all, not %.32q", operation)
	}
}

// readRequest reads a command that is the body of a route, and settles what that leaves open.
func (o *Outbox[Tx]) readRequest(r *row) error {
	parts, err := split(r.stored.text)
	if err != nil {
		return err
	}
	r.Operation = parts.Operation
	if err := cmp.Or(checkOperation(r.Operation), r.checkColumns(parts)); err != nil {
		return err
	}
	c, err := o.commandOf(r, parts.body())
	if err != nil {
		return err
	}
	c.Payload, c.TraceParent, c.TraceState = r.Payload, parts.TraceParent, parts.TraceState
	c.ReasonEncoded = parts.ReasonEncoded
	if parts.KeepBaggage || engine.Of(o.scheduler).KeepsBaggage() {
		c.Baggage = parts.Baggage
	}
	c.Invalid = cmp.Or(c.Invalid, parts.restoreSteps(&c))
	r.Command = c
	if r.unstamped = r.IssuedAt.IsZero(); r.unstamped {
		if r.stored.writtenAt < minWrittenAt || r.stored.writtenAt > maxWrittenAt {
			return input.Refuse("written_at", "must be the time in Unix microseconds, not %d", r.stored.writtenAt)
		}
		r.IssuedAt = time.UnixMicro(r.stored.writtenAt)
	}
	r.IssuedAt = r.IssuedAt.UTC()
	if r.Invalid != nil || r.Operation != command.Schedule {
		return r.Invalid
	}
	return r.fixSchedule(parts.ZoneOfAt)
}

// checkColumns refuses a row whose command and columns disagree. Erases find a row's data by its columns.
func (r *row) checkColumns(parts commandParts) error {
	switch {
	case parts.has("payload"):
		return input.Refuse("payload", "must be in the column payload, and not in the command")
	case parts.has("wait"):
		return input.Refuse("wait", "cannot go in an outbox, where no one waits for the answer")
	case len(r.Payload) > 0 && r.Operation != command.Schedule:
		return input.Refuse("payload", "is only for a schedule; leave the column NULL")
	case r.Operation.SelectsMany() && (r.Kind != "" || r.Key != ""):
		return input.Refuse("kind", "and action_key must be empty columns for %s; give a kind in the command", r.Operation)
	case len(r.Payload) > 0 && !command.IsEncoded(r.Payload) && json.Valid(r.Payload):
		return command.CheckUnicode("payload", r.Payload)
	}
	return nil
}

func (o *Outbox[Tx]) commandOf(r *row, body []byte) (command.Command, error) {
	switch r.Operation {
	case command.Cancel:
		return readKeyed(r, body, wire.CancelRequest.Command)
	case command.Skip:
		return readKeyed(r, body, wire.SkipRequest.Command)
	case command.Pause:
		return readKeyed(r, body, wire.PauseRequest.Command)
	case command.Resume:
		return readKeyed(r, body, wire.ResumeRequest.Command)
	case command.Erase:
		return readKeyed(r, body, wire.EraseRequest.Command)
	case command.CancelAll:
		return read(body, wire.CancelAllRequest.Command)
	case command.EraseAll:
		return read(body, wire.EraseAllRequest.Command)
	default:
		return readKeyed(r, body, func(request wire.ScheduleRequest) command.Command {
			return request.CommandWith(o.defaultsOf(r.Kind))
		})
	}
}

// defaultsOf returns those of a kind that is bound, or else those that this process's server has for it.
func (o *Outbox[Tx]) defaultsOf(kind string) command.Defaults {
	if bound, ok := o.defaults.Load(kind); ok {
		return bound.(command.Defaults)
	}
	return engine.Of(o.scheduler).ServedDefaults(kind)
}

func read[Request any](body []byte, commandOf func(Request) command.Command) (command.Command, error) {
	var request Request
	err := decode.Object("command", body, &request)
	return commandOf(request), err
}

// readKeyed takes the kind and the key from the columns. The command may repeat them.
func readKeyed[Request any](r *row, body []byte, commandOf func(Request) command.Command) (command.Command, error) {
	c, err := read(body, commandOf)
	switch {
	case err != nil:
		return c, err
	case c.Kind != "" && c.Kind != r.Kind:
		return c, input.Refuse("kind", "in the command differs from the column kind, which is where it belongs")
	case c.Key != "" && c.Key != r.Key:
		return c, input.Refuse("key", "in the command differs from the column action_key, which is where it belongs")
	}
	c.Kind, c.Key = r.Kind, r.Key
	return c, nil
}

// fixSchedule gives a schedule the fire time and the id that it has each time that its row is read.
func (r *row) fixSchedule(zoneOfAt string) error {
	if r.Mode == action.ModeKeep {
		return refuseKeep()
	}
	if !r.Repeats() {
		r.DueAt, r.Mode = r.When.From(r.IssuedAt), cmp.Or(r.Mode, action.ModeReplace)
		if r.ID == "" {
			r.ID = derivedID(&r.Command)
		}
		return nil
	}
	// The rule is checked as it was given, since a stored one may have the spellings of an earlier release.
	recurrence, zone := r.When.Recurrence()
	if _, err := checkAtStamp(&r.Command); err != nil {
		return err
	}
	r.Recurrence, r.ZoneOfFrom = &recurrence, cmp.Or(zoneOfAt, zone)
	return nil
}

// checkRepeatable fails if no broker could ever take the row, or if a repeat of it would be another command.
func (r *row) checkRepeatable() error {
	switch {
	case (r.Operation == command.Erase || r.Operation.SelectsMany()) && r.IssuedAt.IsZero():
		return input.Refuse("issued_at", "is missing, so the %s is not safe to repeat", r.Operation)
	case r.Operation == command.Skip && r.DueAt.IsZero():
		return input.Refuse("at", "is missing, so the skip is not safe to repeat")
	case len(r.Payload) > 0 && !command.IsEncoded(r.Payload) && !json.Valid(r.Payload):
		return input.Refuse("payload", "is not valid JSON")
	}
	r.HasID, r.Stamped = r.Operation == command.Schedule && !r.Repeats(), true
	_, err := checkAtStamp(&r.Command)
	return err
}

// checkAtStamp checks a command as of its stamp. A limit that depends on the relay's clock may yet be met.
func checkAtStamp(c *command.Command) (rules.Command, error) { return c.Check(c.IssuedAt) }

// damaged reports whether no relay can send the row. One with a time zone that is not known here may be sent by
// another relay, or by this one once it has a zone database.
func (r *row) damaged() bool {
	refusal, ok := errors.AsType[*action.InputError](r.unreadable)
	return r.unreadable != nil && (!ok || refusal.Field != "tz")
}

// salvage reads what it can of an unreadable row, so that erases reach it and an operator can tell what it was.
func (r *row) salvage() {
	if r.unreadable == nil {
		return
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(bytes.TrimPrefix(r.stored.text, []byte("\uFEFF")), &fields)
	var kind, key, tag string
	for name, into := range map[string]any{
		"operation": &r.Operation, "issued_at": &r.IssuedAt, "kind": &kind, "key": &key,
		"tenant": &r.Tenant, "tags": &r.Tags, "tag": &tag,
	} {
		_ = json.Unmarshal(fields[name], into)
	}
	r.Kind, r.Key = cmp.Or(r.Kind, kind), cmp.Or(r.Key, key)
	if tag != "" {
		r.Tags = rules.NewTags(append(r.Tags.List(), tag)...)
	}
}
