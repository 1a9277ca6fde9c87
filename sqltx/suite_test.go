package sqltx_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
	"github.com/unless/unless/sqltx"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(envBackend); name != "" {
		fmt.Fprintln(os.Stderr, victims[name]())
		os.Exit(1)
	}
	testkit.Main(m)
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	suite(t, sqliteBackend(), func(t *testing.T) string { return sqliteSource(t.TempDir()) })
}

// suite is what holds on every database and library.
func suite[Tx any](t *testing.T, b backend[Tx], newSource func(*testing.T) string) {
	for name, test := range map[string]func(*testing.T, *pool[Tx]){
		"only a commit schedules":                            onlyACommitSchedules[Tx],
		"id, stamp and fire time are fixed at the write":     fixedAtTheWrite[Tx],
		"keys, times and payloads are kept exactly":          keptExactly[Tx],
		"defaults and options reach the broker":              optionsReachTheBroker[Tx],
		"bad input is refused and spares the transaction":    badInputIsRefused[Tx],
		"commands of one microsecond keep their order":       oneMicrosecondKeepsItsOrder[Tx],
		"a stamped schedule written twice is one action":     writtenTwiceIsOneAction[Tx],
		"the trace continues through the outbox":             traceContinues[Tx],
		"an overdue schedule waits for its cancel":           overdueWaitsForItsCancel[Tx],
		"with no outbox a cancel can be late, unless graced": lateCancel[Tx],
		"what commits just before the fire time wins":        lastMomentWins[Tx],
		"a backlog is read before any start":                 backlogIsReadBeforeAnyStart[Tx],
		"a backlog is sent once by one process":              backlogIsSentOnce[Tx],
		"a steady flow starves nothing":                      steadyFlowStarvesNothing[Tx],
		"the kinds that rows name wait too":                  kindsInRowsAreCovered[Tx],
		"a full key holds up no start":                       fullKeyHoldsUpNothing[Tx],
		"full storage holds up no start":                     fullStorageHoldsUpNothing[Tx],
		"a refused schedule follows its refused cancel":      refusedScheduleFollowsItsRefusedCancel[Tx],
		"rows behind an erase hold up no start":              heldRowsHoldUpNothing[Tx],
		"a cancel-all behind many refused ones is read":      cancelAllBehindManyRefusedOnes[Tx],
		"a row with no answer holds starts":                  unansweredRowHoldsStarts[Tx],
		"a row of a newer format holds starts":               newerRowHoldsStarts[Tx],
		"a database that fails holds only its kinds":         failingDatabaseHoldsItsKinds[Tx],
		"a database that hangs shows in health":              hangingDatabaseShowsInHealth[Tx],
		"a pool that was closed holds no start for good":     closedPoolIsLeft[Tx],
		"several relays run each action once":                severalRelays[Tx],
		"a repeat of a busy key's rows is harmless":          repeatOfABusyKey[Tx],
		"a slow relay deletes no newer row":                  slowRelayDeletesNoNewerRow[Tx],
		"a stale row is parked and reported":                 staleRowIsParked[Tx],
		"a row that an erase made stale is dropped":          staleByEraseIsDropped[Tx],
		"only a commit erases":                               onlyACommitErases[Tx],
		"an erase takes the key's earlier rows":              eraseTakesEarlierRows[Tx],
		"an erase takes payloads while the broker is away":   eraseTakesPayloadsWithoutTheBroker[Tx],
		"a repeated erase spares later schedules":            repeatedEraseSparesLaterSchedules[Tx],
		"an erase waits for a handler, and loses nothing":    eraseWaitsForAHandler[Tx],
		"cancels get past an erase that waits":               cancelsGetPastAnErase[Tx],
		"an erase keeps a seal and no reason":                eraseKeepsASealAndNoReason[Tx],
		"several relays erase once":                          severalRelaysEraseOnce[Tx],
		"a series runs, and a repeat changes nothing":        seriesThroughTheOutbox[Tx],
		"an overdue series waits for what overrides it":      overdueSeriesWaits[Tx],
		"a series keeps its zone and its times":              seriesKeepsItsZoneAndTimes[Tx],
		"a series ends after its count":                      seriesEndsAfterItsCount[Tx],
		"a row of format 2 keeps its rule and its policy":    oldSeriesRowKeepsItsMeaning[Tx],
		"a series with no occurrence left is parked":         finishedSeriesIsParked[Tx],
		"a zone that the relay lacks is tried again":         unknownZoneIsTriedAgain[Tx],
		"a skip that misses is reported":                     missedSkipIsReported[Tx],
		"an erase takes a series, a debounce and a skip":     eraseTakesSeriesAndSkips[Tx],
		"a countdown stops, and a repeat changes nothing":    countdownThroughTheOutbox[Tx],
		"a debounce runs once, and a repeat changes nothing": debounceThroughTheOutbox[Tx],
		"a digest keeps its items, and a withdrawal":         digestThroughTheOutbox[Tx],
		"a window moves the fire time":                       windowThroughTheOutbox[Tx],
		"a sequence is encrypted, and runs once":             sequenceIsEncryptedAndRunsOnce[Tx],
		"a late sequence runs its latest step":               lateSequenceRunsItsLatestStep[Tx],
		"an overdue sequence waits for its cancel":           overdueSequenceWaitsForItsCancel[Tx],
		"a repeat of a forgotten sequence is not parked":     repeatOfAForgottenSequenceIsNotParked[Tx],
		"an overdue debounce waits for its later triggers":   overdueDebounceWaits[Tx],
		"a deadline reaches the broker":                      deadlineThroughTheOutbox[Tx],
		"a tenant and tags reach the broker":                 labelsReachTheBroker[Tx],
		"bad selectors are refused":                          badSelectorsAreRefused[Tx],
		"a cancel-all covers earlier rows, and no later one": cancelAllCoversEarlierRows[Tx],
		"overdue rows lose to a cancel-all issued in time":   overdueRowsLoseToACancelAll[Tx],
		"covered rows wait for a cancel-all that failed":     coveredRowsWaitForACancelAll[Tx],
		"an erase keeps a later direct schedule":             eraseKeepsALaterDirectSchedule[Tx],
		"an erase keeps another tenant's rows":               eraseKeepsAnotherTenantsRows[Tx],
		"an erase-all keeps what does not match":             eraseAllKeepsOtherActions[Tx],
		"an erase-all takes payloads without the broker":     eraseAllTakesPayloadsWithoutTheBroker[Tx],
		"later matching rows wait for an erase-all":          laterRowsWaitForAnEraseAll[Tx],
		"rows are encrypted, and a relay needs no key":       rowsAreEncrypted[Tx],
		"reasons are encrypted, and a relay needs no key":    reasonsAreEncrypted[Tx],
		"overdue encrypted series are compared as JSON":      overdueEncryptedSeriesAreCompared[Tx],
		"baggage is the writer's, not the relay's":           baggageIsTheWriters[Tx],
		"a plain row counts from its write, with defaults":   plainRowCountsFromItsWrite[Tx],
		"plain rows of one instant keep their order":         plainRowsOfOneInstantKeepTheirOrder[Tx],
		"a plain cancel-all covers only earlier rows":        plainCancelAllCoversOnlyEarlierRows[Tx],
		"bad plain rows are parked with their cause":         badPlainRowsAreParked[Tx],
		"a written_at in another unit is parked":             writtenAtInAnotherUnitIsParked[Tx],
		"erases reach what is in a command":                  erasesReachWhatIsInACommand[Tx],
		"a fire time may be decades ahead":                   fireTimeMayBeDecadesAhead[Tx],
		"Go writes the JSON of the API":                      goWritesTheJSONOfTheAPI[Tx],
		"damaged rows block no other":                        damagedRowsBlockNoOther[Tx],
		"a refused row is tried again":                       refusedRowIsTriedAgain[Tx],
		"rows outlast a broker that is away":                 rowsOutlastTheBroker[Tx],
		"a wake saves the poll interval":                     wakeSavesThePoll[Tx],
		"namespaces share the tables":                        namespacesShareTheTables[Tx],
		"a newer format is left alone":                       newerFormatIsLeftAlone[Tx],
		"tables from a migration are used":                   migratedTablesAreUsed[Tx],
		"a table that does not match is refused":             mismatchIsRefused[Tx],
		"processes may start together":                       startTogether[Tx],
		"a redelivered action takes effect once":             redeliveredTakesEffectOnce[Tx],
		"overlapping deliveries take effect once":            overlappingDeliveries[Tx],
		"a failed effect leaves its key free":                failedEffectLeavesItsKeyFree[Tx],
		"an undo has its own key":                            undoHasItsOwnKey[Tx],
		"old keys are pruned":                                oldKeysArePruned[Tx],
		"a kill between commit and relay loses nothing":      killedBeforeTheRelay[Tx],
		"a kill between send and delete repeats nothing":     killedBeforeTheDelete[Tx],
		"a kill inside an effect leaves none of it applied":  killedInsideAnEffect[Tx],
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, connect(t, b, newSource(t)))
		})
	}
}

// backend is one database through one library.
type backend[Tx any] struct {
	name string
	open func(ctx context.Context, source string) (*pool[Tx], error)
}

// pool is what a user of that library has.
type pool[Tx any] struct {
	backend, source string
	database        sqltx.Database[Tx]
	// admin looks at the tables from outside.
	admin *sql.DB
	begin func(context.Context) (tx Tx, commit, rollback func() error, err error)
	exec  func(ctx context.Context, tx Tx, statement string, args ...any) error
	close func() error
	// reopen opens another pool on the same database.
	reopen func(context.Context) (*pool[Tx], error)
}

const poolSize = 8

func sqliteSource(dir string) string {
	return "file:" + filepath.Join(dir, "shop.db") + "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"
}

func sqliteBackend() backend[*sql.Tx] { return standardBackend("sqlite", sqltx.SQLite) }

func standardBackend(driverName string, wrap func(*sql.DB) sqltx.Database[*sql.Tx]) backend[*sql.Tx] {
	return backend[*sql.Tx]{driverName, func(_ context.Context, source string) (*pool[*sql.Tx], error) {
		db, err := sql.Open(driverName, source)
		if err != nil {
			return nil, err
		}
		db.SetMaxOpenConns(poolSize)
		return &pool[*sql.Tx]{
			database: wrap(db), admin: db, close: db.Close,
			begin: func(ctx context.Context) (*sql.Tx, func() error, func() error, error) {
				tx, err := db.BeginTx(ctx, nil)
				return tx, tx.Commit, tx.Rollback, err
			},
			exec: func(ctx context.Context, tx *sql.Tx, statement string, args ...any) error {
				_, err := tx.ExecContext(ctx, statement, args...)
				return err
			},
		}, nil
	}}
}

func connect[Tx any](t *testing.T, b backend[Tx], source string) *pool[Tx] {
	p := testkit.Must(b.open(t.Context(), source))(t)
	p.backend, p.source = b.name, source
	p.reopen = func(ctx context.Context) (*pool[Tx], error) { return b.open(ctx, source) }
	t.Cleanup(func() { testkit.Check(t, p.close()) })
	p.run(t, `CREATE TABLE IF NOT EXISTS effects (name TEXT NOT NULL)`)
	return p
}

func (p *pool[Tx]) commit(t *testing.T, work func(Tx)) {
	t.Helper()
	tx, commit, rollback, err := p.begin(t.Context())
	testkit.Check(t, err)
	defer func() { _ = rollback() }()
	work(tx)
	testkit.Check(t, commit())
}

func (p *pool[Tx]) run(t *testing.T, statement string, args ...any) {
	t.Helper()
	testkit.Must(p.admin.ExecContext(t.Context(), statement, args...))(t)
}

func (p *pool[Tx]) count(t *testing.T, rows string) (n int) {
	t.Helper()
	testkit.Check(t, p.admin.QueryRowContext(t.Context(), `SELECT COUNT(*) FROM `+rows).Scan(&n))
	return n
}

// effect leaves one row in the table of effects each time it is applied.
func (p *pool[Tx]) effect(name string) func(context.Context, Tx) error {
	return func(ctx context.Context, tx Tx) error {
		return p.exec(ctx, tx, `INSERT INTO effects (name) VALUES ($1)`, name)
	}
}

// shop is a service on fake time, with one kind that goes through an outbox.
type shop[Tx any] struct {
	*schedulertest.Env
	outbox *sqltx.Outbox[Tx]
	kind   *scheduler.Kind[string]
	inTx   *sqltx.Kind[string, Tx]
	log    logBuffer

	mu  sync.Mutex
	ran []string
	// busyUntil is how long the handler snoozes for the payload "busy".
	busyUntil time.Time
}

// newShop has its handler in a process with no outbox, so that rows are sent only when the test relays them.
func newShop[Tx any](t *testing.T, p *pool[Tx], defaults ...scheduler.KindOption) *shop[Tx] {
	return newShopWith(t, p, scheduler.Config{}, defaults...)
}

func newShopWith[Tx any](t *testing.T, p *pool[Tx], config scheduler.Config, defaults ...scheduler.KindOption) *shop[Tx] {
	config.Shards = 1
	s := &shop[Tx]{Env: schedulertest.New(t, schedulertest.Config{Scheduler: config})}
	s.outbox, s.kind, s.inTx = openOutbox(t, p, s.Scheduler(), sqltx.OutboxConfig{Logger: s.log.logger()}, defaults...)
	s.addKind(t, s.AddScheduler(config), "close")
	return s
}

func (s *shop[Tx]) handle(_ context.Context, job *scheduler.Job[string]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if left := s.busyUntil.Sub(s.Now()); job.Payload == "busy" && left > 0 {
		return scheduler.Snooze(left)
	}
	s.ran = append(s.ran, job.Payload)
	return nil
}

func openOutbox[Tx any](
	t *testing.T, p *pool[Tx], s *scheduler.Scheduler, config sqltx.OutboxConfig, defaults ...scheduler.KindOption,
) (*sqltx.Outbox[Tx], *scheduler.Kind[string], *sqltx.Kind[string, Tx]) {
	outbox := testkit.Must(sqltx.NewOutbox(t.Context(), s, p.database, config))(t)
	kind := testkit.Must(scheduler.Define[string](s, "close", defaults...))(t)
	return outbox, kind, testkit.Must(sqltx.Bind(outbox, kind))(t)
}

func (s *shop[Tx]) schedule(t *testing.T, tx Tx, key, payload string, when scheduler.When, options ...scheduler.ScheduleOption) sqltx.Receipt {
	t.Helper()
	return testkit.Must(s.inTx.Schedule(t.Context(), tx, key, payload, when, options...))(t)
}

func (s *shop[Tx]) cancel(t *testing.T, tx Tx, key string, options ...scheduler.CancelOption) sqltx.Receipt {
	t.Helper()
	return testkit.Must(s.inTx.Cancel(t.Context(), tx, key, options...))(t)
}

func (s *shop[Tx]) relay(t *testing.T, want sqltx.RelayResult) {
	t.Helper()
	equal(t, "the relay's result", testkit.Must(s.outbox.Relay(t.Context()))(t), want)
}

// wantRan checks the payloads that the handler has had, in any order.
func (s *shop[Tx]) wantRan(t *testing.T, want ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if got := slices.Sorted(slices.Values(s.ran)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("the handler ran for %q, want %q", got, want)
	}
}

func onlyAction[T any](t *testing.T, kind *scheduler.Kind[T], key string) action.Action {
	t.Helper()
	actions := testkit.Must(kind.Timeline(t.Context(), key))(t).Actions
	if len(actions) != 1 {
		t.Fatalf("key %q has the actions %+v, want one", key, actions)
	}
	return actions[0]
}

func equal[V comparable](t *testing.T, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from: %s", part, text)
		}
	}
}

func refused(t *testing.T, field string, err error) {
	t.Helper()
	if input, ok := errors.AsType[*action.InputError](err); !ok || input.Field != field {
		t.Errorf("got %v, want a refusal of %s", err, field)
	}
}

func errorOf[V any](_ V, err error) error { return err }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// onLog is a logger that calls back for each line, which holds a relay at a known point.
type onLog func()

func (f onLog) Write(p []byte) (int, error) { f(); return len(p), nil }

func (f onLog) logger() *slog.Logger { return slog.New(slog.NewTextHandler(f, nil)) }
