package encryption_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// textsOf joins the errors and the cancels' reasons among events.
func textsOf(events []action.Event) string {
	var texts []string
	for _, e := range events {
		switch {
		case e.Error != "":
			texts = append(texts, e.Error)
		case e.Type == action.TaskCancelled || e.Type == action.CancelRecorded:
			texts = append(texts, e.Reason)
		}
	}
	return strings.Join(texts, ", ")
}

func TestErrorsCausesAndReasonsAreEncryptedAndEveryReaderWithTheKeySeesThem(t *testing.T) {
	env, kind := start(t, keysOf(t, "a"))
	ctx, s := t.Context(), env.Scheduler()
	testkit.Check(t, kind.Handle(func(_ context.Context, j *job) error {
		switch {
		case j.Key == "snoozed":
			return fmt.Errorf("%s is busy: %w", j.Payload, scheduler.Snooze(time.Hour))
		case j.Attempt == 1:
			return errors.New("no " + j.Payload)
		}
		panic("again " + j.LastError)
	}, scheduler.MaxAttempts(2)))
	for key, after := range map[string]time.Duration{"failed": 0, "snoozed": 0, "cancelled": time.Hour, "selected": time.Hour} {
		testkit.Must(kind.Schedule(ctx, key, "secret", scheduler.After(after), scheduler.ID("id"), scheduler.Tags(key)))(t)
	}
	env.Advance(time.Minute)
	testkit.Must(kind.Cancel(ctx, "cancelled", scheduler.Reason("secret one")))(t)
	all := testkit.Must(s.CancelAll(ctx, scheduler.Selector{Tag: "selected"}, scheduler.Reason("secret all")))(t)
	testkit.Must(s.AwaitOperation(ctx, all.ID))(t)
	wantSecret(t, env)

	const lastError = "panic: again no secret"
	keyless := kindOf(t, client(env, nil))
	for key, want := range map[string]string{
		"failed": "no secret, " + lastError, "snoozed": "secret is busy", "cancelled": "secret one", "selected": "secret all",
	} {
		equal(t, textsOf(testkit.Must(kind.Timeline(ctx, key))(t).Events), want)
		var events []action.Event
		for _, record := range testkit.Must(s.Store().History(ctx, "remind", key))(t) {
			events = append(events, record.Events...)
		}
		equal(t, textsOf(events), want)
		equal(t, strings.Trim(strings.ReplaceAll(textsOf(testkit.Must(keyless.Timeline(ctx, key))(t).Events), "(encrypted)", ""), ", "), "")
	}
	got, _, err := kind.Get(ctx, "failed", "id")
	testkit.Check(t, err)
	for _, a := range []action.Action{
		got,
		testkit.Must(kind.Await(ctx, "failed", "id"))(t),
		testkit.Must(kind.Timeline(ctx, "failed"))(t).Actions[0],
		testkit.Must(s.Store().Last(ctx, "remind", "failed"))(t).Actions[0],
		testkit.Must(s.List(ctx, scheduler.Query{Selector: scheduler.Selector{Tag: "failed"}}))(t).Actions[0].Action,
		testkit.Must(kind.Cancel(ctx, "failed"))(t).Actions[0].Action,
	} {
		equal(t, a.LastError, lastError)
	}
	equal(t, testkit.Must(kind.Timeline(ctx, "snoozed"))(t).Actions[0].SnoozeCause, "secret is busy")
}

// padding is a codec that adds many bytes, as one with a wrapped data key does.
type padding struct {
	encryption.Codec
	size int
}

func (p padding) Encode(ctx context.Context, in encryption.Input) ([]byte, error) {
	sealed, err := p.Codec.Encode(ctx, in)
	return slices.Concat(make([]byte, p.size), sealed), err
}

func (p padding) Decode(ctx context.Context, in encryption.Input) ([]byte, error) {
	in.Data = in.Data[p.size:]
	return p.Codec.Decode(ctx, in)
}

func TestACancelWorksWhateverBecomesOfItsReason(t *testing.T) {
	const withheld = "(left out, as it could not be encrypted)"
	env, kind := start(t, keysOf(t, "a"))
	reason := strings.Repeat("secret!!", 200)
	for i, test := range []struct {
		codec encryption.Codec
		want  string
	}{
		{keysOf(t, "a"), reason[:1024]},
		{padding{keysOf(t, "a"), 800}, reason[:512]},
		{padding{keysOf(t, "a"), 3000}, withheld},
		{encodeFunc(func(encryption.Input) ([]byte, error) { return nil, errors.New("no vault") }), withheld},
		{nil, withheld},
	} {
		key := fmt.Sprint(i)
		testkit.Must(kind.Schedule(t.Context(), key, "secret", scheduler.After(time.Hour)))(t)
		other := kindOf(t, client(env, test.codec))
		equal(t, testkit.Must(other.Cancel(t.Context(), key, scheduler.Reason(reason)))(t).Outcome, action.Cancelled)
		equal(t, testkit.Must(other.Timeline(t.Context(), key))(t).Events[1].Reason, test.want)
	}
	wantSecret(t, env)
}
