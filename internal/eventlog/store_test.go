package eventlog_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const kind = testkit.LogKind

func asJSON(t testing.TB, value any) string {
	t.Helper()
	return string(testkit.Must(json.Marshal(value))(t))
}

func randomFormat2Command(w *testkit.LogWorld, random *rand.Rand, id string) rules.Command {
	series := w.Schedule(id, "", 0)
	series.GeneratedID, series.When = true, rules.Repeat(action.Recurrence{Every: 2 * time.Second})
	series.Payload = []byte("series " + id)
	same := series
	same.Payload = []byte("same")
	commands := []rules.Command{
		series, same, same, w.Schedule(id, action.ModeDebounce, 9*time.Second), w.Schedule(id, action.ModeDebounce, 9*time.Second),
		rules.Update{Payload: []byte(id)}, rules.Skip{IssuedAt: w.Clock.Now()},
		rules.Pause{Of: rules.OfSeries}, rules.Pause{Of: rules.OfSeries, Resume: true}, rules.Retry{Now: true},
	}
	return commands[random.IntN(len(commands))]
}

// randomTimingCommand gives a pause, a resume, or a schedule whose window closes within a minute.
func randomTimingCommand(w *testkit.LogWorld, random *rand.Rand, id string) rules.Command {
	now := w.Clock.Now().UTC()
	windowed := w.Schedule(id, "", 0)
	windowed.Window = now.Format("15:04") + "-" + now.Add(time.Minute).Format("15:04")
	windowed.WindowZone = "UTC"
	pause := rules.Pause{Stamp: rules.Stamp{IssuedAt: now}, For: new(3 * time.Second)}
	resume := rules.Pause{Stamp: rules.Stamp{IssuedAt: now}, Resume: true}
	return []rules.Command{windowed, windowed, pause, resume}[random.IntN(4)]
}

func TestReplayingTheStoredEventsGivesTheStoredState(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	writers, reader := []*eventlog.Store{w.Store(), w.Store()}, w.Store()
	seen := map[action.EventType]bool{}
	for seed := range uint64(22) {
		key, random := fmt.Sprint("seed ", seed), rand.New(rand.NewPCG(seed, 0))
		written := []eventlog.Record{w.Execute(writers[0], key, w.Schedule("first", "", time.Second))}
		claim, payloads := "none", map[string]string{"first": "first"}
		for step := range 150 {
			w.Clock.Set(w.Clock.Now().Add(time.Duration(random.IntN(3)) * time.Second))
			command := randomCommand(w, random, strconv.Itoa(step), claim)
			switch {
			case seed < 12 || random.IntN(3) != 0:
			case seed < 18:
				command = randomFormat2Command(w, random, strconv.Itoa(step))
			default:
				command = randomTimingCommand(w, random, strconv.Itoa(step))
			}
			if finish, ok := command.(rules.Finish); ok && seed >= 12 {
				finish.Snooze = 10 * time.Second // Long enough for a retry to end it.
				command = finish
			}
			writer := writers[random.IntN(2)]
			record, _, err := writer.Execute(t.Context(), kind, key, command)
			if declaration, ok := command.(rules.Schedule); ok && errors.Is(err, rules.ErrComparePayloads) {
				declaration.Compared = rules.Comparison{SeriesID: record.Timeline.Series.ID}
				record, _, err = writer.Execute(t.Context(), kind, key, declaration)
			}
			if _, refused := errors.AsType[*action.InputError](err); refused || errors.Is(err, rules.ErrNothingDue) || errors.Is(err, rules.ErrLeaseLost) {
				continue
			}
			testkit.Check(t, err)
			if start, ok := command.(rules.Start); ok {
				claim = start.Claim
			}
			for _, event := range record.Events {
				switch command := command.(type) {
				case rules.Schedule:
					if event.Type == action.SeriesDeclared || event.Type == action.TaskDebounced && event.IssuedAt.Equal(command.IssuedAt) || event.ActionID == command.ID {
						payloads[cmp.Or(event.ActionID, event.SeriesID)] = string(command.Payload)
					}
				case rules.Update:
					if event.Type == action.TaskUpdated {
						payloads[event.ActionID] = string(command.Payload)
					}
				}
			}
			written = append(written, record)
		}

		records := testkit.Must(history.Records(t.Context(), reader, kind, key))(t)
		if len(records) != len(written) {
			t.Fatalf("%s: %d records were written, and %d read", key, len(written), len(records))
		}
		replayed := rules.Timeline{Kind: kind, Key: key}
		for i, record := range records {
			replayed = testkit.Must(replayed.Replay(record.Events, record.At, reader.Retention()))(t)
			replayed.Place(record.Seq)
			if got, want := asJSON(t, replayed), asJSON(t, record.Timeline); got != want {
				t.Fatalf("%s: record %d replays to\n%s\nbut holds\n%s", key, i, got, want)
			}
			if got, want := asJSON(t, record), asJSON(t, written[i]); got != want {
				t.Fatalf("%s: record %d reads as\n%s\nbut was written as\n%s", key, i, got, want)
			}
			for _, event := range record.Events {
				seen[event.Type] = true
			}
		}
		for _, a := range replayed.Actions() {
			if payload := testkit.Must(history.Payload(t.Context(), reader, records[len(records)-1], a.ID))(t); string(payload) != cmp.Or(payloads[a.ID], payloads[a.SeriesID]) {
				t.Fatalf("%s: action %s has the payload %q", key, a.ID, payload)
			}
		}
	}
	for _, eventType := range action.EventTypes() {
		// An erase removes the history that would be replayed.
		if !seen[eventType] && eventType != action.TimelineErased {
			t.Errorf("no history had a %s", eventType)
		}
	}
}

func randomCommand(w *testkit.LogWorld, random *rand.Rand, name, claim string) rules.Command {
	seconds := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Second }
	coin := func() bool { return random.IntN(2) == 0 }
	stamp := w.Clock.Now().Add(-seconds(4))
	switch random.IntN(16) {
	case 0, 1, 2:
		s := w.Schedule(name, []action.Mode{action.ModeReplace, action.ModeAdd, action.ModeKeep}[random.IntN(3)], seconds(8))
		s.IssuedAt, s.Unstamped, s.Grace, s.StartWithin = stamp, coin(), seconds(2), 10*seconds(3)
		return s
	case 3:
		return rules.Cancel{Stamp: rules.Stamp{IssuedAt: stamp, Unstamped: coin()}, Force: coin(), Reason: name}
	case 4:
		return rules.Reschedule{When: rules.After(seconds(8))}
	case 5:
		return rules.Retry{}
	case 6:
		return rules.Compensate{}
	case 7:
		return rules.Upkeep{}
	case 8:
		return rules.Progress{Claim: claim, Lease: 10 * time.Second, Data: []byte(name), EndUndo: coin()}
	case 9, 10, 11:
		endings := []rules.Ending{rules.EndSuccess, rules.EndError, rules.EndPermanent, rules.EndSnooze, rules.EndShutdown}
		return rules.Finish{Claim: claim, Ending: endings[random.IntN(len(endings))], Error: name}
	default:
		return rules.Start{Claim: name, Lease: 10 * time.Second, Undoable: coin(), MaxAttempts: 2, MinBackoff: time.Second, MaxBackoff: time.Minute}
	}
}

func TestARecordThatCannotBeReadIsRefusedAndLeftAsItIs(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, "")
	writer, log, ctx := w.Store(), w.Stream(), t.Context()
	for body, newer := range map[string]bool{
		"\x04of another shape": true,
		"\x03\x05short":        false,
		`{"v":1,"state":`:      false,
		`{"v":1,"at":7}`:       false,
		`{"v":1} {}`:           false,
	} {
		key := body
		known := w.Execute(writer, key, w.Schedule("a", "", time.Hour))
		subject := testkit.Must(log.GetMsg(ctx, known.Seq))(t).Subject
		foreign := testkit.Must(w.JS.Publish(ctx, subject, []byte(body)))(t).Sequence

		// The writer has the older record in its cache, and a new process has nothing.
		for _, st := range []*eventlog.Store{writer, w.Store()} {
			var errs []error
			for _, command := range []rules.Command{w.Schedule("b", "", 0), rules.Cancel{Stamp: rules.Stamp{IssuedAt: w.Clock.Now()}}, rules.Erase{}, rules.Upkeep{}} {
				_, _, err := st.Execute(ctx, kind, key, command)
				errs = append(errs, err)
			}
			_, lastErr := st.Last(ctx, kind, key)
			_, historyErr := history.Records(ctx, st, kind, key)
			for _, err := range append(errs, lastErr, historyErr) {
				advice := map[bool]string{true: "upgrade", false: "damaged"}[newer]
				if text := fmt.Sprint(err); errors.Is(err, record.ErrNewerFormat) != newer ||
					!strings.Contains(text, advice) || !strings.Contains(text, fmt.Sprint("sequence ", foreign)) {
					t.Errorf("%q gave %v", body, err)
				}
			}
		}
		if last := testkit.Must(log.GetLastMsgForSubject(ctx, subject))(t); last.Sequence != foreign || !bytes.Equal(last.Data, []byte(body)) {
			t.Errorf("%q was written over with %q", body, last.Data)
		}
		testkit.Must(log.GetMsg(ctx, known.Seq))(t)
	}
}

// answer is what the caller of one schedule was told.
type answer struct {
	key, id  string
	record   eventlog.Record
	decision rules.Decision
}

func TestConcurrentAppendsEachLearnTheirOwnSequenceAndOutcome(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, embedded.SyncAlways)
	stores := []*eventlog.Store{w.Store(), w.Store()}
	var all []answer
	const callers, rounds = 100, 6
	for round := range rounds {
		answers := make([]answer, callers)
		var group sync.WaitGroup
		for caller := range callers {
			a := &answers[caller]
			a.id = fmt.Sprint(round, "/", caller)
			// A fifth of the callers meet another process on their key.
			if a.key = a.id; caller%10 < 2 {
				a.key = fmt.Sprint(round, "/shared/", caller/10)
			}
			group.Go(func() {
				var err error
				if a.record, a.decision, err = stores[caller%2].Execute(t.Context(), kind, a.key, w.Schedule(a.id, action.ModeKeep, time.Hour)); err != nil {
					t.Error(err)
				}
			})
		}
		group.Wait()
		all = append(all, answers...)
	}
	wantInLog(w, all)
}

func TestManyCommandsGoAsABatchOnlyWhereThatSavesSyncs(t *testing.T) {
	t.Parallel()
	for name, byPort := range map[string]bool{"in the process": false, "by a port": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testkit.Broker(t, embedded.Config{Listen: "127.0.0.1:0"})
			w := &testkit.LogWorld{T: t, JS: broker.JetStream(), Clock: clock.NewFake(time.Now())}
			wantBatches := 0
			if byPort {
				conn := testkit.Must(nats.Connect(broker.URL()))(t)
				t.Cleanup(conn.Close)
				w.JS, wantBatches = testkit.Must(jetstream.New(conn))(t), 1
			}
			store := w.Store()
			batches := watchBatches(w)
			// The second group fails as a batch, since another process has written one of its keys.
			taken := answer{key: "second/7", id: "other"}
			taken.record, taken.decision, _ = w.Store().Execute(t.Context(), kind, taken.key, w.Schedule(taken.id, action.ModeKeep, time.Hour))

			all := slices.Concat([]answer{taken}, scheduleAll(w, store, "first/", 200), scheduleAll(w, store, "second/", 200))
			wantInLog(w, all)
			if stored, refused := batches(); stored != wantBatches || refused != wantBatches {
				t.Fatalf("%d batches were stored and %d refused, want %d of each", stored, refused, wantBatches)
			}
		})
	}
}

func TestMoreCommandsThanFitInFlightAreAllStored(t *testing.T) {
	t.Parallel()
	w := testkit.NewLogWorld(t, embedded.SyncAlways)
	wantInLog(w, scheduleAll(w, w.Store(), "", pipeline.Window+1))
}

// scheduleAll schedules that many keys in one call. Each record is as the store remembers it.
func scheduleAll(w *testkit.LogWorld, store *eventlog.Store, prefix string, count int) (answers []answer) {
	calls := make([]*eventlog.Call, count)
	for i := range calls {
		key := fmt.Sprint(prefix, i)
		calls[i] = &eventlog.Call{Key: key, Command: w.Schedule(key, action.ModeKeep, time.Hour)}
	}
	store.ExecuteAll(w.T.Context(), kind, calls)
	for _, call := range calls {
		testkit.Check(w.T, call.Err)
		answers = append(answers, answer{key: call.Key, id: call.Key, record: store.Cached(kind, call.Key), decision: call.Decision})
	}
	return answers
}

// wantInLog checks that the log has just the records of the answers, and that the first on each key won.
func wantInLog(w *testkit.LogWorld, all []answer) {
	t, log := w.T, w.Stream()
	reader := w.Store()
	for _, a := range all {
		records := testkit.Must(history.Records(t.Context(), reader, kind, a.key))(t)
		place := slices.IndexFunc(records, func(r eventlog.Record) bool { return r.Op == a.record.Op })
		if place < 0 || asJSON(t, records[place]) != asJSON(t, a.record) {
			t.Fatalf("%s was told\n%s\nbut the log has\n%s", a.id, asJSON(t, a.record), asJSON(t, records))
		}
		winner, want := records[0].Events[0].ActionID, action.Duplicate
		if place == 0 {
			want = action.Scheduled
		}
		if a.decision.Outcome != want || a.decision.Answers[0].Action.ID != winner || (winner == a.id) != (place == 0) {
			t.Fatalf("%s came in place %d behind %s, and was told %+v", a.id, place, winner, a.decision.Answers)
		}
	}
	if stored := testkit.Must(log.Info(t.Context()))(t).State.Msgs; stored != uint64(len(all)) {
		t.Fatalf("%d commands left %d records", len(all), stored)
	}
}

// watchBatches returns a count of the atomic batches sent so far, by whether the log has them.
func watchBatches(w *testkit.LogWorld) (count func() (stored, refused int)) {
	const header = "Nats-Batch-Id"
	t, log := w.T, w.Stream()
	tap := testkit.Must(w.JS.Conn().SubscribeSync(log.CachedInfo().Config.Subjects[0]))(t)
	isStored, read := map[string]bool{}, uint64(0)
	return func() (stored, refused int) {
		testkit.Check(t, w.JS.Conn().Flush())
		for msg, err := tap.NextMsg(0); err == nil; msg, err = tap.NextMsg(0) {
			isStored[msg.Header.Get(header)] = false
		}
		for end := testkit.Must(log.Info(t.Context()))(t).State.LastSeq; read < end; read++ {
			isStored[testkit.Must(log.GetMsg(t.Context(), read+1))(t).Header.Get(header)] = true
		}
		delete(isStored, "")
		for _, landed := range isStored {
			if landed {
				stored++
			}
		}
		return stored, len(isStored) - stored
	}
}
