package dispatcher

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/dispatch/due"
	"github.com/unless/unless/internal/timers/wheel"
)

const (
	tickEvery = 500 * time.Millisecond
	// eventsPerTurn bounds what is taken in before grants go out again.
	eventsPerTurn  = 256
	pendingReports = 4096
	// maxRequests bounds the requests to the broker that are under way.
	maxRequests = 64
)

// run is the state of one stretch as the dispatcher. Only its loop touches it.
// Other goroutines do I/O, and send it what to do with the result.
type run struct {
	Dispatcher
	id   uint64
	work sync.WaitGroup
	fail context.CancelCauseFunc

	reports chan report
	arrived chan due.Message
	results chan func()
	// bounces begins the subjects on which the broker says that a notice found no worker.
	bounces string

	// queues has those that a worker serves or that have messages, so it is smaller than the broker's own index of DUE.
	queues map[string]*queue
	rates  map[string]*sharedRate
	// stirred has the queues that may be able to grant or read something, and waiting those that wait for a time.
	stirred map[*queue]struct{}
	waiting *wheel.Wheel[*queue, *queue]
	workers map[string]*worker
	grants  map[uint64]*grant
	lastID  uint64

	// surveyed is where DUE ended as the run began, and followed the last message that has arrived since.
	surveyed, followed uint64
	// room is each level's share of the memory, in hints.
	room     int
	requests int
	purger   purger
}

func newRun(d Dispatcher) *run {
	// Ids are far apart from run to run, since workers may still report the grants of an earlier one.
	id := rand.Uint64() >> 2
	return &run{
		Dispatcher: d,
		id:         id,
		reports:    make(chan report, pendingReports),
		arrived:    make(chan due.Message, eventsPerTurn),
		results:    make(chan func()),
		bounces:    d.Namespace.Subject("dispatch", "bounces", nuid.Next(), ""),
		queues:     map[string]*queue{},
		rates:      map[string]*sharedRate{},
		stirred:    map[*queue]struct{}{},
		waiting:    wheel.New[*queue, *queue](),
		workers:    map[string]*worker{},
		grants:     map[uint64]*grant{},
		lastID:     id,
		room:       mostRoom,
	}
}

func (r *run) run(parent context.Context) error {
	ctx, fail := context.WithCancelCause(parent)
	defer r.work.Wait()
	defer fail(nil)
	r.fail = fail
	if err := r.survey(ctx); err != nil {
		return err
	}
	stopListening, err := r.listen()
	if err != nil {
		return err
	}
	defer stopListening()
	r.work.Go(func() { fail(r.follow(ctx)) })
	r.Namespace.Nudge(nudgeStarted, nil)
	err = r.loop(ctx)
	if parent.Err() != nil {
		r.leave(parent)
	}
	return err
}

func (r *run) listen() (stop func(), err error) {
	conn := r.JS.Conn()
	reports, err := conn.Subscribe(reportSubject(r.Namespace), func(msg *nats.Msg) {
		heard := report{replyTo: msg.Reply}
		if json.Unmarshal(msg.Data, &heard) == nil {
			r.receive(heard)
		}
	})
	if err != nil {
		return nil, err
	}
	bounces, err := conn.Subscribe(r.bounces+"*", func(msg *nats.Msg) {
		r.receive(report{Type: bounce, Worker: strings.TrimPrefix(msg.Subject, r.bounces)})
	})
	if err != nil {
		_ = reports.Unsubscribe()
		return nil, err
	}
	if r.Local != nil {
		r.Local.near.Store(r)
	}
	return func() {
		if r.Local != nil {
			r.Local.near.CompareAndSwap(r, nil)
		}
		_ = reports.Unsubscribe()
		_ = bounces.Unsubscribe()
	}, nil
}

// receive may be called by any goroutine. If too many reports wait, it drops this one, as the network might have.
func (r *run) receive(heard report) {
	select {
	case r.reports <- heard:
	default:
	}
}

func (r *run) loop(ctx context.Context) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	alarm := clock.NewBell()
	for {
		stopAlarm := func() {}
		if at, ok := r.waiting.Next(); ok {
			stopAlarm = r.Clock.At(time.Unix(0, at), alarm.Ring)
		}
		asked := r.takeEvents(ctx, ticker.C, alarm)
		stopAlarm()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.serveQueues(ctx)
		r.sendNotices()
		for _, question := range asked {
			r.answerRest(question)
		}
	}
}

// takeEvents waits for one event, and takes in those that are ready behind it. It returns the reports that want an answer.
func (r *run) takeEvents(ctx context.Context, ticks <-chan time.Time, alarm clock.Bell) (asked []report) {
	for range eventsPerTurn {
		select {
		case heard := <-r.reports:
			r.hear(heard)
			if heard.replyTo != "" {
				asked = append(asked, heard)
			}
		case m := <-r.arrived:
			r.arrive(ctx, m)
		case apply := <-r.results:
			apply()
		case <-ticks:
			r.tick(ctx)
		case <-alarm:
		case <-ctx.Done():
			return nil
		}
		if len(r.reports)+len(r.arrived) == 0 {
			break
		}
	}
	return asked
}

func (r *run) serveQueues(ctx context.Context) {
	now := r.now()
	for _, q := range r.waiting.PopDue(now) {
		r.stir(q)
	}
	r.grantStirred(now)
	for q := range r.stirred {
		r.syncPlaces(ctx, q)
		for _, l := range q.levels {
			r.readMore(ctx, l)
		}
		if at := q.nextLook(now); at != never {
			r.waiting.Set(q, at, q)
		} else {
			r.waiting.Remove(q)
		}
		// A queue that may have wanted one more request gets another look when one has ended.
		if r.mayRequest() {
			delete(r.stirred, q)
		}
	}
}

// grantStirred ends the waits of all stirred queues first, since those that share a rate contest its turns.
func (r *run) grantStirred(now int64) {
	for q := range r.stirred {
		q.wake(now)
		if q.shared != nil && q.hasPriorities() {
			q.shared.hasPriorities = true
		}
	}
	rates := map[*sharedRate]struct{}{}
	for q := range r.stirred {
		if q.isGrantedWithOthers() {
			rates[q.shared] = struct{}{}
		} else {
			r.grant(q, now)
		}
	}
	for s := range rates {
		r.grantShared(s, now)
	}
}

func (r *run) tick(ctx context.Context) {
	r.expire(ctx)
	r.startPurge(ctx)
	r.reviewQueues()
}

func (r *run) now() int64 { return r.Clock.Now().UnixNano() }

func (r *run) mayRequest() bool { return r.requests < maxRequests }

// request asks the broker something beside the loop, which then calls what it has returned. An error ends the run.
func (r *run) request(ctx context.Context, do func() (apply func(), err error)) {
	r.requests++
	r.work.Go(func() {
		apply, err := do()
		if err != nil {
			r.fail(err)
			return
		}
		finish := func() {
			r.requests--
			apply()
		}
		select {
		case r.results <- finish:
		case <-ctx.Done():
		}
	})
}

// leave stores what spares the next dispatcher some work. Nothing depends on it.
func (r *run) leave(ctx context.Context) {
	if !r.JS.Conn().IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tickEvery)
	defer cancel()
	for range len(r.reports) {
		r.hear(<-r.reports)
	}
	for _, q := range r.queues {
		if q.places.loaded && q.places.changed {
			_, _ = r.storePlaces(ctx, q.name, q.placed(), q.places.revision)
		}
	}
	_ = r.purge(ctx, r.planPurges())
}

func (r *run) answerRest(question report) {
	w := r.workers[question.Worker]
	answer := restAnswer{Resting: r.requests == 0 && w != nil && !w.missedUpdate, Followed: r.followed}
	answer.Until, _ = r.waiting.Next()
	for _, g := range r.grants {
		if g.worker == w && w != nil {
			answer.Granted += g.id
		}
	}
	for name, q := range r.queues {
		if q.hasBacklog(r.now()) {
			answer.Backlog = append(answer.Backlog, name)
		}
	}
	data, _ := json.Marshal(answer) // Numbers cannot fail.
	_ = r.JS.Conn().Publish(question.replyTo, data)
}
