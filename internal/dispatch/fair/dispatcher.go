package fair

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/owner"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	tickEvery = 500 * time.Millisecond
	// eventsPerTurn bounds what is taken in before grants go out again.
	eventsPerTurn  = 256
	pendingReports = 4096
	// steadyAfter is how long a run must last for its end to count as an interruption, and not as trouble.
	steadyAfter      = 10 * time.Second
	failuresToReport = 3
)

// Dispatcher grants a kind's hints to the workers, while this process owns that job.
type Dispatcher struct {
	Queues
	Limits  Limits
	Control jetstream.KeyValue
	Shards  int
	// LeaseUntil reads until when an attempt on a hint's timeline holds its lease. It returns the zero time if none does.
	LeaseUntil func(context.Context, hint.Hint) (time.Time, error)
}

// Run competes for the job until the context ends.
func (d Dispatcher) Run(ctx context.Context) error {
	owners := owner.Set{
		Bucket: d.Control, Name: "dispatcher." + d.Kind, Count: 1,
		Conn: d.JS.Conn(), Subject: d.Namespace.Subject("lease", "dispatcher", d.Kind), Health: d.Namespace.Health,
	}
	return owners.Compete(ctx, func(ctx context.Context, _ int) { d.keep(ctx) })
}

// keep starts again from DUE after any error, as after a crash, so there is one way to recover.
func (d Dispatcher) keep(ctx context.Context) {
	for failures, backoff := 0, (retry.Backoff{}); ctx.Err() == nil; _ = backoff.Wait(ctx) {
		began := time.Now()
		err := (&run{Dispatcher: d}).run(ctx)
		if failures++; time.Since(began) > steadyAfter {
			failures, backoff = 0, retry.Backoff{}
		}
		switch {
		case ctx.Err() != nil:
		case failures < failuresToReport:
			d.Namespace.Logger.InfoContext(ctx, "the dispatcher is interrupted, and starts again from DUE", "kind", d.Kind, "error", err)
		default:
			d.Namespace.Health.ReportFor(ctx, steadyAfter, health.Queue, "the tenants of kind "+d.Kind, fmt.Errorf("due actions cannot be handed out: %w", err))
			_, _ = d.Namespace.Provide(ctx) // DUE may have been deleted.
		}
	}
}

func (q Queues) reportSubject() string { return q.Namespace.Subject("dispatch", q.Kind) }

// run is the state of one stretch as the dispatcher. Only its loop touches it. Other goroutines do I/O, and send it what to do with the result.
type run struct {
	Dispatcher
	*rotation
	work    sync.WaitGroup
	results chan func()
	fail    context.CancelCauseFunc

	workers map[string]*worker
	grants  map[uint64]*grant
	lastID  uint64
	// unadmitted counts the grants that have not had their turn under the kind's rates.
	unadmitted int
	places     places

	// scanned is the last message that the rotation has.
	scanned uint64
	// caughtUp says that the scan has reached the end of DUE once, or has had long enough. Until then nothing is granted,
	// or the first tenant in the stream would fill every slot.
	caughtUp bool
	// loads and checks count the reads that are under way.
	loads, checks int
	purger        purger
}

func (r *run) run(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer r.work.Wait()
	defer fail(nil)
	r.rotation, r.results, r.fail = newRotation(r.Limits), make(chan func()), fail
	// Ids are far apart from run to run, since workers may still report the grants of an earlier one.
	r.workers, r.grants, r.lastID = map[string]*worker{}, map[uint64]*grant{}, rand.Uint64()>>2
	reports := make(chan *nats.Msg, pendingReports)
	sub, err := r.JS.Conn().ChanSubscribe(r.reportSubject(), reports)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	if err := errors.Join(r.loadPlaces(ctx), r.loadHolds(ctx)); err != nil {
		return err
	}
	scan := make(chan message, eventsPerTurn)
	r.work.Go(func() {
		fail(r.follow(ctx, ">", func(m message, isLast bool) error {
			m.isLast = isLast
			select {
			case scan <- m:
			case <-ctx.Done():
			}
			return ctx.Err()
		}))
	})
	r.announce()
	err = r.loop(ctx, reports, scan)
	if parent.Err() != nil {
		r.leave(parent, reports)
	}
	return err
}

// announce makes the kind's workers report at once, and has those that are new to it take their work from here.
func (r *run) announce() { r.Namespace.Nudge(broker.NudgeTenants, []byte(r.Kind)) }

func (r *run) loop(ctx context.Context, reports <-chan *nats.Msg, scan <-chan message) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	alarm := clock.NewBell()
	for ticks := 0; ; {
		stopAlarm := func() {}
		if at, ok := r.waiting.Next(); ok {
			stopAlarm = r.Clock.At(time.Unix(0, at), alarm.Ring)
		}
		var asked []*nats.Msg
		for n := 0; n == 0 || n < eventsPerTurn && (len(reports) > 0 || len(scan) > 0 && !r.full()); n++ {
			toScan := scan
			if r.full() {
				toScan = nil
			}
			select {
			case msg := <-reports:
				if r.hear(msg.Data); msg.Reply != "" {
					asked = append(asked, msg)
				}
			case m := <-toScan:
				r.note(ctx, m)
				r.caughtUp = r.caughtUp || m.isLast || r.full()
			case apply := <-r.results:
				apply()
			case <-alarm:
			case <-ticker.C:
				if ticks++; ticks%2 == 0 {
					r.announce()
				}
				r.caughtUp = true
				r.expire(ctx)
				r.startPurge(ctx)
				r.places.due = r.places.changed
			case <-ctx.Done():
				stopAlarm()
				return context.Cause(ctx)
			}
		}
		stopAlarm()
		r.wake(r.now())
		if err := r.grant(ctx); err != nil {
			return err
		}
		r.startLoads(ctx)
		for _, msg := range asked {
			r.answerRest(msg)
		}
	}
}

func (r *run) now() int64 { return r.Clock.Now().UnixNano() }

// aside does I/O beside the loop, which then calls what it has returned. An error ends the run.
func (r *run) aside(ctx context.Context, do func() (apply func(), err error)) {
	r.work.Go(func() {
		apply, err := do()
		if err != nil {
			r.fail(err)
			return
		}
		select {
		case r.results <- apply:
		case <-ctx.Done():
		}
	})
}

// leave stores what spares the next dispatcher some work. Nothing depends on it.
func (r *run) leave(ctx context.Context, reports <-chan *nats.Msg) {
	if !r.JS.Conn().IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tickEvery)
	defer cancel()
	_ = r.JS.Conn().FlushWithContext(ctx) // This process's last report is then in the channel.
	for range len(reports) {
		r.hear((<-reports).Data)
	}
	if r.places.changed {
		_ = r.savePlaces(ctx)
	}
	_ = r.purge(ctx, r.planPurge())
}

func (r *run) answerRest(msg *nats.Msg) {
	var asker report
	_ = json.Unmarshal(msg.Data, &asker) // One that cannot be read has no grants.
	answer := restAnswer{Resting: r.loads+r.checks+len(r.toLoad) == 0, Scanned: r.scanned, Full: r.full()}
	answer.Until, _ = r.waiting.Next()
	for _, g := range r.grants {
		if g.Worker == asker.Worker {
			answer.Granted++
		}
	}
	data, _ := json.Marshal(answer) // Numbers cannot fail.
	_ = msg.Respond(data)
}
