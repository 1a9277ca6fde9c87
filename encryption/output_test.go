package encryption_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func outputOf(t *testing.T, s *scheduler.Scheduler) (string, error) {
	last := testkit.Must(s.Store().Last(t.Context(), "remind", "key"))(t)
	output, err := s.Store().Output(t.Context(), last, last.Actions[0].ID)
	return string(output), err
}

func TestAnOutputIsEncryptedAndItsKeyIsNeededUntilItsUndoIsOver(t *testing.T) {
	t.Parallel()
	env, kind := start(t, keysOf(t, "a"))
	ctx := t.Context()
	// Only the output is made with the key b.
	testkit.Must(kind.Schedule(ctx, "key", "payload", scheduler.After(0)))(t)
	env.Stop(env.Scheduler())
	worker := env.AddScheduler(scheduler.Config{Codec: keysOf(t, "b", "a")})
	largest := "secret" + strings.Repeat(".", 16<<10-len(`"secret"`))
	read := make(chan string, 1)
	testkit.Check(t, kindOf(t, worker).HandleWithUndo(
		func(_ context.Context, j *job) error { return j.SetOutput(largest) },
		func(_ context.Context, j *job) error {
			read <- string(j.Output())
			return scheduler.Permanent(errors.New("not now"))
		}))
	env.Advance(0)
	wantSecret(t, env)
	equal(t, testkit.Must(outputOf(t, worker))(t), `"`+largest+`"`)
	_, err := outputOf(t, env.Scheduler())
	equal(t, errors.Is(err, eventstore.ErrEncrypted), true)

	testkit.Must(kind.Compensate(ctx, "key"))(t)
	env.Advance(0)
	equal(t, testkit.Receive(t, read), `"`+largest+`"`)
	equal(t, strings.Contains(keyTrouble(t, env, keysOf(t, "a")), `the encryption key "b" is missing`), true)
}

// noOutputs is a codec whose key service is away whenever it is given an output.
type noOutputs struct{ encryption.Codec }

func (c noOutputs) Encode(ctx context.Context, in encryption.Input) ([]byte, error) {
	if in.Output {
		return nil, errors.New("the key service is away")
	}
	return c.Codec.Encode(ctx, in)
}

func TestAnOutputThatCannotBeEncryptedIsLeftOutOfItsCompletion(t *testing.T) {
	t.Parallel()
	env, kind := start(t, noOutputs{keysOf(t, "a")})
	testkit.Check(t, kind.Handle(func(_ context.Context, j *job) error { return j.SetOutput("secret") }))
	testkit.Must(kind.Schedule(t.Context(), "key", "payload", scheduler.After(0)))(t)
	env.Advance(0)
	wantSecret(t, env)
	events := testkit.Must(kind.Timeline(t.Context(), "key"))(t).Events
	last := events[len(events)-1]
	equal(t, last.Type, action.TaskCompleted)
	equal(t, last.Reason, "output_not_encrypted")
}
