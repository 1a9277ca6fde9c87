package sqltx

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/telemetry"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx/internal/driver"
)

const (
	defaultPollInterval = 250 * time.Millisecond
	defaultSendTimeout  = 10 * time.Second
	maxNoteBytes        = 1 << 10
)

// OutboxConfig describes an outbox. Its zero value is ready for use.
type OutboxConfig struct {
	// PollInterval is how often [Outbox.Run] looks for new rows. The default is 250 ms.
	PollInterval time.Duration
	// SendTimeout is how long a relay waits for the broker's answer to one row, and for the database's to one
	// statement. The default is 10 seconds.
	SendTimeout time.Duration
	// Logger hears of rows that fail and of cancels that come too late. The default is the scheduler's.
	Logger *slog.Logger
}

// Outbox holds schedules, cancels, skips and erases as rows of the caller's own database, and
// relays the committed ones to the broker. [Bind] gives the means to write them.
// It is safe for concurrent use. Make one for each process, and keep [Outbox.Run] running in at least one.
//
// Before its scheduler starts an action of a bound kind, it relays the rows that are committed by then. So a cancel
// that commits before the fire time wins. If no kind is bound, every kind waits in this way.
type Outbox[Tx any] struct {
	scheduler *scheduler.Scheduler
	db        driver.Driver[Tx]
	// table runs a relay's statements.
	table   boundedConn
	config  OutboxConfig
	stamper *stamper
	bell    clock.Bell
	// sending is full while a batch is between its read and its delete, so that no two passes here send the same row.
	sending chan struct{}
	// answered has the rows of the latest batch that the broker has taken or refused.
	answered atomic.Pointer[[]int64]

	// defaults has the [command.Defaults] of each kind that is bound, for the rows of other writers.
	defaults sync.Map

	kinds     coverage
	leaveGate func()
	// closedAt is when the pool was first found closed.
	closedAt atomic.Pointer[time.Time]
}

// NewOutbox opens the outbox of the scheduler's namespace, and makes the table unless_outbox if it is new.
// A table that is there is used if it matches the [Schema].
func NewOutbox[Tx any](ctx context.Context, s *scheduler.Scheduler, database Database[Tx], config OutboxConfig) (*Outbox[Tx], error) {
	switch {
	case config.PollInterval < 0:
		return nil, input.Refuse("poll interval", "must not be negative")
	case config.SendTimeout < 0:
		return nil, input.Refuse("send timeout", "must not be negative")
	}
	db, err := open(ctx, s, database, outboxTable())
	if err != nil {
		return nil, err
	}
	stamper, err := newStamper()
	if err != nil {
		return nil, describe("open the outbox", err)
	}
	config.PollInterval = cmp.Or(config.PollInterval, defaultPollInterval)
	config.SendTimeout = cmp.Or(config.SendTimeout, defaultSendTimeout)
	config.Logger = loggerFor(s, config.Logger)
	outbox := &Outbox[Tx]{
		scheduler: s,
		db:        db,
		table:     boundedConn{conn: db, timeout: config.SendTimeout},
		config:    config,
		stamper:   stamper,
		bell:      clock.NewBell(),
		sending:   make(chan struct{}, 1),
	}
	outbox.holdStarts()
	return outbox, nil
}

// Kind schedules, cancels, skips and erases the actions of one kind inside transactions.
type Kind[T, Tx any] struct {
	outbox *Outbox[Tx]
	kind   *scheduler.Kind[T]
}

// Bind returns the kind, with its defaults, as one that writes to the outbox. Its actions then wait for the
// outbox's cancels before they start in this process, so bind it in every process that handles it, before Run.
func Bind[T, Tx any](outbox *Outbox[Tx], kind *scheduler.Kind[T]) (*Kind[T, Tx], error) {
	switch {
	case outbox == nil:
		return nil, input.Refuse("outbox", "is nil")
	case kind == nil:
		return nil, input.Refuse("kind", "is nil")
	case kind.Scheduler() != outbox.scheduler:
		return nil, input.Refuse("kind", "%q is not defined on the outbox's scheduler", kind.Name())
	}
	outbox.kinds.bind(kind.Name())
	outbox.defaults.Store(kind.Name(), command.DefaultsOf(kind))
	return &Kind[T, Tx]{outbox: outbox, kind: kind}, nil
}

// Receipt is what was fixed when a row was written. It is no outcome: the broker has not seen the row yet.
type Receipt struct {
	// ID is the action's id. For a cancel, it is the id that was asked for, if any. It is empty for
	// a series, and for a debounce or a digest, since the action that those change keeps its first id.
	ID string
	// IssuedAt is the stamp.
	IssuedAt time.Time
	// DueAt is the fire time that was asked for, or the instant of a skip. It is zero for a series and for the other commands.
	DueAt time.Time
}

// Schedule is [scheduler.Kind.Schedule] as a row in tx: it takes effect if tx
// commits. It does not touch the broker. Bad input is refused now, with an
// [*action.InputError], and leaves tx as it was. The scheduler's codec encodes the payload in the row.
//
// Without [scheduler.IssuedAt] it is stamped now, and later than all that this
// outbox has written for the key. Mode keep is refused: its outcome depends on
// when it arrives, so a repeat could schedule what the first arrival did not.
func (k *Kind[T, Tx]) Schedule(ctx context.Context, tx Tx, key string, payload T, when scheduler.When, options ...scheduler.ScheduleOption) (Receipt, error) {
	c := command.NewSchedule(k.kind, key, payload, rules.When(when), options)
	derive := c.Stamped && !c.HasID && !c.Repeats()
	if err := k.outbox.fix(&c); err != nil {
		return Receipt{}, err
	}
	if derive {
		c.ID = derivedID(&c)
	}
	e := engine.Of(k.outbox.scheduler)
	stored, err := e.EncodePayload(ctx, c.Kind, c.Key, c.Payload)
	if err != nil {
		return Receipt{}, err
	}
	if _, err := e.EncodeSteps(ctx, &c); err != nil {
		return Receipt{}, err
	}
	c.Payload, c.Baggage = stored, e.BaggageOf(ctx, &c)
	return k.outbox.write(ctx, tx, &c)
}

// Cancel is [scheduler.Kind.Cancel] as a row in tx, stamped as in [Kind.Schedule].
//
// If tx commits before the fire time, no process that has bound the kind starts the action. A process with no
// outbox may, until a relay has brought the cancel to the broker.
func (k *Kind[T, Tx]) Cancel(ctx context.Context, tx Tx, key string, options ...scheduler.CancelOption) (Receipt, error) {
	c := command.With(command.Command{Operation: command.Cancel, Kind: k.kind.Name(), Key: key}, options)
	if err := k.outbox.fix(&c); err != nil {
		return Receipt{}, err
	}
	return k.outbox.write(ctx, tx, &c)
}

// fix checks a command, and settles all that would otherwise depend on when a relay sends it.
func (o *Outbox[Tx]) fix(c *command.Command) error {
	now := o.scheduler.Now()
	switch _, err := c.Check(now); {
	case err != nil:
		return err
	case c.Mode == action.ModeKeep:
		return refuseKeep()
	case c.Repeats():
		recurrence, zoneOfFrom := c.When.Recurrence()
		c.Recurrence, c.ZoneOfFrom = &recurrence, zoneOfFrom
	case c.Operation == command.Schedule:
		c.When = c.When.Fixed(c.IssuedAt)
		c.DueAt, c.Mode = c.When.From(c.IssuedAt), cmp.Or(c.Mode, action.ModeReplace)
	case c.Operation == command.Erase:
		c.IssuedAt = now
	}
	c.IssuedAt, c.Reason = o.stamper.stamp(c), clip(c.Reason)
	return nil
}

func (o *Outbox[Tx]) write(ctx context.Context, tx Tx, c *command.Command) (Receipt, error) {
	conn := o.db.In(tx)
	if conn == nil {
		return Receipt{}, input.Refuse("transaction", "is nil")
	}
	c.TraceParent, c.TraceState = telemetry.TraceContext(ctx)
	engine.Of(o.scheduler).EncodeReason(ctx, c)
	kind := c.Kind
	if c.Operation.SelectsMany() {
		kind = ""
	}
	column, err := encode(c)
	if err == nil {
		_, err = conn.Exec(ctx, `
			INSERT INTO unless_outbox (namespace, format, kind, action_key, command, payload, written_at) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
			o.scheduler.Namespace(), rowFormat, kind, []byte(c.Key), column, c.Payload, o.scheduler.Now().UnixMicro())
	}
	if err != nil {
		return Receipt{}, describe("write to the outbox", err)
	}
	o.kinds.see(c)
	return receiptOf(c), nil
}

// clip cuts a reason or a problem to whole characters within the limit.
func clip(text string) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), maxNoteBytes)], "")
}
