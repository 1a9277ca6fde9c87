package projections_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
	"github.com/unless/unless/scheduler"
)

// mirror is a read model of each key's actions, saved with its checkpoint.
type mirror struct {
	mu         sync.Mutex
	actions    map[string][]action.Action
	checkpoint projections.Checkpoint
	events     int
	largest    int
	missed     bool
}

func (m *mirror) apply(_ context.Context, batch projections.Batch) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if batch.Previous != m.checkpoint {
		return fmt.Errorf("the batch follows %s, not %s", batch.Previous, m.checkpoint)
	}
	if m.actions == nil {
		m.actions = map[string][]action.Action{}
	}
	for _, record := range batch.Records {
		m.actions[record.Key] = record.Actions
		m.events += len(record.Events)
	}
	m.checkpoint, m.largest, m.missed = batch.Checkpoint, max(m.largest, len(batch.Records)), m.missed || batch.Missed
	return nil
}

// remembered leaves out what retention has ended, as a model must do by itself.
func (m *mirror) remembered(now time.Time) (actions []action.Action) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(m.actions)) {
		for _, a := range m.actions[key] {
			if !a.State.Settled() || !a.SettledAt.Add(retention).Before(now) {
				actions = append(actions, a)
			}
		}
	}
	return actions
}

func (m *mirror) start(t *testing.T, store *eventstore.Store) (p *projections.Projection, stop func()) {
	p = testkit.Must(projections.New(store, projections.Config{Apply: m.apply}))(t)
	from := m.checkpoint
	return p, testkit.Run(t, func(ctx context.Context) error { return p.Run(ctx, from) })
}

func (m *mirror) catchUp(t *testing.T, store *eventstore.Store) *mirror {
	t.Helper()
	p, stop := m.start(t, store)
	defer stop()
	testkit.Check(t, p.Sync(bounded(t)))
	return m
}

func TestRebuiltEqualsLive(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			env, ctx, random := newEnv(t), t.Context(), rand.New(rand.NewPCG(seed, seed))
			store, kind := env.Scheduler().Store(), define(t, env.Scheduler(), "job")
			testkit.Check(t, kind.HandleWithUndo(func(_ context.Context, job *scheduler.Job[int]) error {
				if job.Attempt <= job.Payload {
					return errors.New("not yet")
				}
				return nil
			}, succeed, scheduler.MaxAttempts(2), scheduler.Backoff(5*time.Minute, 5*time.Minute)))
			live := &mirror{}
			projection, _ := live.start(t, store)
			liveStats, _ := startStats(t, store, projections.StatsConfig{})

			const keys = 10
			for round := range 4 {
				for range 50 {
					key := strconv.Itoa(min(random.IntN(keys), random.IntN(keys)))
					when := scheduler.After(time.Duration(1+random.IntN(1800)) * time.Second)
					switch n := random.IntN(20); {
					case n < 7:
						testkit.Must(kind.Schedule(ctx, key, random.IntN(3), when))(t)
					case n < 12:
						testkit.Must(kind.Schedule(ctx, key, random.IntN(3), when, scheduler.Mode(action.ModeAdd)))(t)
					case n < 15:
						testkit.Must(kind.Cancel(ctx, key))(t)
					case n < 16:
						testkit.Must(kind.Erase(ctx, key))(t)
					default:
						env.Advance(time.Duration(random.IntN(400)) * time.Second)
					}
				}
				env.Advance(0)

				var truth []action.Action
				states := map[action.State]int{}
				for key := range keys {
					for _, a := range testkit.Must(kind.Timeline(ctx, strconv.Itoa(key)))(t).Actions {
						truth = append(truth, a)
						states[a.State]++
					}
				}
				testkit.Check(t, projection.Sync(bounded(t)))
				for name, m := range map[string]*mirror{"live": live, "rebuilt": new(mirror).catchUp(t, store)} {
					if got := m.remembered(env.Now()); len(got) == 0 || !slices.Equal(got, truth) {
						t.Fatalf("round %d: the %s model has\n%v\nand the timelines have\n%v", round, name, got, truth)
					}
				}
				rebuiltStats, stop := startStats(t, store, projections.StatsConfig{})
				got, rebuilt := readKind(t, liveStats, "job"), readKind(t, rebuiltStats, "job")
				stop()
				if !reflect.DeepEqual(got, rebuilt) {
					t.Fatalf("round %d: live stats %+v, rebuilt %+v", round, got, rebuilt)
				}
				wantStates(t, got, states)
			}
		})
	}
}

func TestModelGetsEachRecordOnceAcrossFailedBatches(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	scheduleKeys(t, define(t, env.Scheduler(), "job"), "k", 100, time.Minute)

	m, calls, errRolledBack := &mirror{}, 0, errors.New("rolled back")
	ctx, finish := context.WithCancel(bounded(t))
	defer finish()
	p := testkit.Must(projections.New(env.Scheduler().Store(), projections.Config{
		BatchSize: 7,
		Apply: func(ctx context.Context, batch projections.Batch) error {
			if calls++; calls%4 == 0 {
				return errRolledBack
			}
			err := m.apply(ctx, batch)
			if len(m.actions) == 100 {
				finish()
			}
			return err
		},
	}))(t)
	failures := 0
	for err := p.Run(ctx, ""); err != nil; err = p.Run(ctx, m.checkpoint) {
		if failures++; !errors.Is(err, errRolledBack) {
			t.Fatal(err)
		}
	}
	if m.events != 100 || failures < 4 || m.largest > 7 {
		t.Errorf("%d events after %d failures, in batches of up to %d; want 100, at least 4, and at most 7", m.events, failures, m.largest)
	}
}

func TestCheckpointAheadOfItsLogIsRefused(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	scheduleKeys(t, define(t, site.Scheduler, "job"), "kept", 3, time.Hour)
	restore := site.backUpLog()
	scheduleKeys(t, define(t, site.Scheduler, "job"), "lost", 3, time.Hour)
	m := new(mirror).catchUp(t, site.Store())
	restore()

	for _, want := range []string{"ends at 3", "another record at 6"} {
		p := testkit.Must(projections.New(site.Store(), projections.Config{Apply: m.apply}))(t)
		if err := p.Run(bounded(t), m.checkpoint); !errors.Is(err, eventstore.ErrAheadOfLog) || !strings.Contains(err.Error(), want) {
			t.Fatalf("Run returned %v; want ErrAheadOfLog with %q", err, want)
		}
		scheduleKeys(t, define(t, site.Scheduler, "job"), "new", 5, time.Hour)
	}
	if m.events != 6 {
		t.Errorf("the model has %d events; want the 6 that it had", m.events)
	}
	if rebuilt := new(mirror).catchUp(t, site.Store()); len(rebuilt.actions) != 8 || rebuilt.actions["lost0"] != nil {
		t.Errorf("the rebuilt model has %v; want 3 kept keys and 5 new ones", slices.Sorted(maps.Keys(rebuilt.actions)))
	}
}

func TestBatchSaysWhenRetentionTookUnreadRecords(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	store, kind := env.Scheduler().Store(), define(t, env.Scheduler(), "job")
	testkit.Check(t, kind.Handle(succeed))
	scheduleKeys(t, kind, "k", 8, time.Minute)
	brief, long := new(mirror).catchUp(t, store), new(mirror).catchUp(t, store)

	env.Advance(2 * time.Minute)
	testkit.Must(kind.Erase(t.Context(), "k0"))(t)
	if brief.catchUp(t, store); brief.missed || len(brief.actions["k0"]) != 0 {
		t.Errorf("after a short downtime: missed is %t, and the erased key has %v", brief.missed, brief.actions["k0"])
	}
	env.Advance(time.Minute)
	// The log now ends in records that are gone, so no tail reaches its end.
	awaitCut := testkit.MarkLog(t, env.Scheduler())
	env.Advance(2 * retention)
	awaitCut()
	testkit.Check(t, env.Scheduler().SetRetention(t.Context(), 100*retention)) // It does not undo the miss.
	if long.catchUp(t, store); !long.missed || long.events != 8 {
		t.Errorf("after a long downtime: missed is %t, with %d events; want true and 8", long.missed, long.events)
	}
}

func TestSyncEndsWithItsContext(t *testing.T) {
	t.Parallel()
	p := testkit.Must(projections.New(newSite(t).Store(), projections.Config{Apply: new(mirror).apply}))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := p.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Sync without Run returned %v", err)
	}
}

func TestBadInputIsRefusedByName(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	store, apply := site.Store(), new(mirror).apply
	other := testkit.Scheduler(t, site.broker.JetStream(), scheduler.Config{Namespace: "other", Shards: 1})
	scheduleKeys(t, define(t, other, "job"), "k", 1, time.Hour)
	p := testkit.Must(projections.New(store, projections.Config{Apply: apply}))(t)
	hear := new(listener).handle

	for want, err := range map[string]error{
		"store":      errOf(projections.NewStats(nil, projections.StatsConfig{})),
		"Apply":      errOf(projections.New(store, projections.Config{})),
		"batch size": errOf(projections.New(store, projections.Config{Apply: apply, BatchSize: -1})),
		"damaged":    p.Run(bounded(t), "42"),
		`"other"`:    p.Run(bounded(t), new(mirror).catchUp(t, other.Store()).checkpoint),
		"Handle":     errOf(projections.NewGroup(store, projections.GroupConfig{Name: "g"})),
		"group name": errOf(projections.NewGroup(store, projections.GroupConfig{Name: "a.>", Handle: hear})),
		"kind":       errOf(projections.NewGroup(store, projections.GroupConfig{Name: "g", Kinds: []string{"*"}, Handle: hear})),
		"TaskCanceled": errOf(projections.NewGroup(store, projections.GroupConfig{
			Name: "g", Types: []action.EventType{action.TimelineErased, "TaskCanceled"}, Handle: hear,
		})),
	} {
		if _, refused := errors.AsType[*action.InputError](err); !refused || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want an input error that names %s", err, want)
		}
	}
}

func errOf[T any](_ T, err error) error { return err }
