package encryption_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

type job = scheduler.Job[string]

func TestMain(m *testing.M) { testkit.Main(m) }

func start(t *testing.T, codec encryption.Codec) (*schedulertest.Env, *scheduler.Kind[string]) {
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 1, Codec: codec}})
	return env, kindOf(t, env.Scheduler())
}

func kindOf(t *testing.T, s *scheduler.Scheduler) *scheduler.Kind[string] {
	return testkit.Must(scheduler.Define[string](s, "remind"))(t)
}

// client returns a scheduler that is not in Run, as far as the test is concerned.
func client(env *schedulertest.Env, codec encryption.Codec) *scheduler.Scheduler {
	s := env.AddScheduler(scheduler.Config{Codec: codec})
	env.Stop(s)
	return s
}

// handle returns a function that gives the payloads that have run since it was last called.
func handle(t *testing.T, kind *scheduler.Kind[string]) func() string {
	ran := make(chan string, 100)
	testkit.Check(t, kind.Handle(func(_ context.Context, j *job) error { ran <- j.Payload; return nil }))
	return func() string {
		var all []string
		for len(ran) > 0 {
			all = append(all, <-ran)
		}
		return strings.Join(all, " ")
	}
}

// stored returns the bodies of the log's records, as the broker has them.
func stored(t *testing.T, env *schedulertest.Env) (bodies [][]byte) {
	log := testkit.Must(env.JetStream().Stream(t.Context(), "UNLESS_default_LOG_0"))(t)
	for state, seq := log.CachedInfo().State, uint64(1); seq <= state.LastSeq; seq++ {
		msg, err := log.GetMsg(t.Context(), seq)
		if !errors.Is(err, jetstream.ErrMsgNotFound) {
			bodies = append(bodies, []byte(testkit.RecordText(testkit.Must(msg, err)(t).Data)))
		}
	}
	return bodies
}

func wantSecret(t *testing.T, env *schedulertest.Env) {
	t.Helper()
	bodies := stored(t, env)
	if len(bodies) == 0 {
		t.Fatal("the log is empty")
	}
	for _, body := range bodies {
		if bytes.Contains(body, []byte("secret")) {
			t.Errorf("a record has plain data: %q", body)
		}
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want %q", err, part)
	}
}

func TestEveryWayInIsEncryptedAndEveryRecordIsFormat2(t *testing.T) {
	env, kind := start(t, keysOf(t, "a"))
	ctx, ran := t.Context(), handle(t, kind)
	testkit.Must(kind.Schedule(ctx, "one", "secret1", scheduler.After(1*time.Minute)))(t)
	testkit.Must(kind.ScheduleMany(ctx, []scheduler.Item[string]{{Key: "many", Payload: "secret2", When: scheduler.After(2 * time.Minute)}}))(t)
	testkit.Must(kind.Schedule(ctx, "edited", "secret", scheduler.After(3*time.Minute)))(t)
	testkit.Must(kind.Update(ctx, "edited", func(payload *string) error { *payload += "3"; return nil }))(t)
	for _, payload := range []string{"secret", "secret4"} {
		testkit.Must(kind.Schedule(ctx, "debounced", payload, scheduler.After(4*time.Minute), scheduler.Mode(action.ModeDebounce)))(t)
	}
	testkit.Must(kind.Schedule(ctx, "series", "secret5", scheduler.Every(5*time.Minute)))(t)
	env.Advance(5 * time.Minute)
	equal(t, ran(), "secret1 secret2 secret3 secret4 secret5")
	wantSecret(t, env)

	last := testkit.Must(env.Scheduler().Store().Last(ctx, "remind", "one"))(t)
	equal(t, string(testkit.Must(env.Scheduler().Store().Payload(ctx, last, last.Actions[0].ID))(t)), `"secret1"`)
	for _, codec := range []encryption.Codec{nil, keysOf(t, "b")} {
		_, err := client(env, codec).Store().Payload(ctx, last, last.Actions[0].ID)
		equal(t, errors.Is(err, eventstore.ErrEncrypted), true)
	}
}

func TestAMissingKeyIsRetriedAndPlainPayloadsStillRun(t *testing.T) {
	env, kind := start(t, keysOf(t, "a"))
	ran := handle(t, kind)
	testkit.Must(kindOf(t, client(env, nil)).Schedule(t.Context(), "old", "plain", scheduler.After(0)))(t)
	testkit.Must(kindOf(t, client(env, keysOf(t, "b"))).Schedule(t.Context(), "new", "secret", scheduler.After(0)))(t)
	env.Advance(0)
	equal(t, ran(), "plain")
	waiting := testkit.Must(kind.Timeline(t.Context(), "new"))(t).Actions[0]
	equal(t, waiting.State, action.StateRetrying)
	equal(t, waiting.LastError, `unless: encrypted data cannot be read by this process: the encryption key "b" is missing`)

	env.Stop(env.Scheduler())
	ran = handle(t, kindOf(t, env.AddScheduler(scheduler.Config{Codec: keysOf(t, "a", "b")})))
	env.Advance(time.Second)
	equal(t, ran(), "secret")
}

func TestProgressIsEncryptedAndPlainProgressIsNeverTakenForEncrypted(t *testing.T) {
	const lookalike = "\x00enca:not encrypted"
	env, kind := start(t, nil)
	seen := make(chan string, 3)
	saving := func(progress string) scheduler.Handler[string] {
		return func(ctx context.Context, j *job) error {
			seen <- string(j.Progress())
			return errors.Join(j.SaveProgress(ctx, []byte(progress)), scheduler.Snooze(time.Minute))
		}
	}
	testkit.Check(t, kind.Handle(saving(lookalike)))
	testkit.Must(kind.Schedule(t.Context(), "k", "plain", scheduler.After(0)))(t)
	env.Advance(0)
	env.Stop(env.Scheduler())
	fullest := strings.Repeat("secret!!", 2<<10)
	testkit.Check(t, kindOf(t, env.AddScheduler(scheduler.Config{Codec: keysOf(t, "a")})).Handle(saving(fullest)))
	env.Advance(2 * time.Minute)
	for _, want := range []string{"", lookalike, fullest} {
		equal(t, testkit.Receive(t, seen) == want, true)
	}
	bodies := stored(t, env)
	equal(t, bytes.Contains(bytes.Join(bodies, nil), []byte("secret")), false)
}

type encodeFunc func(encryption.Input) ([]byte, error)

func (f encodeFunc) Encode(_ context.Context, in encryption.Input) ([]byte, error) { return f(in) }
func (f encodeFunc) Decode(context.Context, encryption.Input) ([]byte, error)      { panic("no way back") }

func TestACodecThatFailsWritesNothingAndTheLimitCountsPlainBytes(t *testing.T) {
	env, kind := start(t, keysOf(t, "a"))
	fullest := strings.Repeat("x", 256<<10-len(`""`))
	for want, codec := range map[string]encodeFunc{
		"encode the payload: no vault": func(encryption.Input) ([]byte, error) { return nil, errors.New("no vault") },
		"the codec panicked: remind k": func(in encryption.Input) ([]byte, error) { panic(in.Kind + " " + in.Key) },
		"the codec returned no data":   func(encryption.Input) ([]byte, error) { return nil, nil },
		"once it is encoded":           func(in encryption.Input) ([]byte, error) { return bytes.Repeat(in.Data, 2), nil },
	} {
		_, err := kindOf(t, client(env, codec)).Schedule(t.Context(), "k", fullest, scheduler.After(0))
		wantError(t, err, want)
	}
	_, err := kind.Schedule(t.Context(), "k", fullest+"x", scheduler.After(0))
	wantError(t, err, "is 262145 bytes; the limit is 256 KiB")
	raw := testkit.Must(scheduler.Define[json.RawMessage](env.Scheduler(), "raw"))(t)
	_, err = raw.Schedule(t.Context(), "k", json.RawMessage("\x00enca:x"), scheduler.After(0))
	wantError(t, err, "is not valid JSON")
	equal(t, len(stored(t, env)), 0)

	testkit.Must(kind.Schedule(t.Context(), "k", fullest, scheduler.After(0)))(t)
	_, err = kindOf(t, client(env, encodeFunc(nil))).Update(t.Context(), "k", func(*string) error { return nil })
	wantError(t, err, "the codec panicked: no way back")
	ran := handle(t, kind)
	env.Advance(0)
	equal(t, ran() == fullest, true)
}

func TestDeclaringASeriesAgainIsADuplicateThatMovesItToTheNewKey(t *testing.T) {
	env, plain := start(t, nil)
	env.Stop(env.Scheduler())
	declare := func(kind *scheduler.Kind[string], payload string) (scheduler.ScheduleResult, error) {
		return kind.Schedule(t.Context(), "k", payload, scheduler.Every(24*time.Hour))
	}
	first := testkit.Must(declare(plain, "secret"))(t)
	for _, ids := range [][]string{{"a"}, {"a"}, {"b", "a"}} {
		env.Advance(time.Minute)
		again := testkit.Must(declare(kindOf(t, client(env, keysOf(t, ids...))), "secret"))(t)
		equal(t, again.Outcome, action.Duplicate)
		equal(t, again.Action.ID, first.Action.ID)
	}
	hashes := map[string]bool{}
	for _, record := range testkit.Must(history.Records(t.Context(), testkit.Engine(env.Scheduler()), plain.Name(), "k"))(t) {
		for _, event := range record.Events {
			hashes[event.PayloadHash] = true
		}
	}
	delete(hashes, "")
	equal(t, len(hashes), 4) // The same JSON never gives the same hash, so a guess cannot be tested.

	testkit.Check(t, plain.Scheduler().RequireEncryption(t.Context(), false))
	_, err := declare(plain, "secret")
	wantError(t, err, "cannot tell whether the series has changed")

	// Key a is retired, and the record with the moved payload is cut from the log.
	s := env.AddScheduler(scheduler.Config{Codec: keysOf(t, "b")})
	kind := kindOf(t, s)
	ran, awaitCut := handle(t, kind), testkit.MarkLog(t, s)
	env.Advance(16 * 24 * time.Hour)
	awaitCut()
	env.Advance(24 * time.Hour)
	equal(t, strings.Count(ran(), "secret"), 17)
	equal(t, testkit.Must(declare(kind, "other"))(t).Outcome, action.Scheduled)

	// A series whose key is lost can be declared anew once it is cancelled.
	testkit.Must(plain.Cancel(t.Context(), "k"))(t)
	equal(t, testkit.Must(declare(plain, "other"))(t).Outcome, action.Scheduled)
}

func TestReplicasThatDeclareAtOnceMakeEachSeriesOnce(t *testing.T) {
	const replicas, keys = 4, 20
	env, _ := start(t, nil)
	var items []scheduler.Item[string]
	for key := range keys {
		items = append(items, scheduler.Item[string]{Key: fmt.Sprint(key), Payload: "secret", When: scheduler.Every(time.Hour)})
	}
	outcomes, begin := make(chan action.Outcome, replicas*keys), make(chan struct{})
	for i := range replicas {
		kind := kindOf(t, client(env, keysOf(t, []string{"a", "b", "a"}[i%2:][:2]...)))
		go func() {
			<-begin
			results, _ := kind.ScheduleMany(t.Context(), items)
			for _, result := range results {
				outcomes <- result.Outcome
			}
		}()
	}
	close(begin)
	counts := map[action.Outcome]int{}
	for range replicas * keys {
		counts[testkit.Receive(t, outcomes)]++
	}
	equal(t, fmt.Sprint(counts), "map[duplicate:60 scheduled:20]")
	wantSecret(t, env)
}
