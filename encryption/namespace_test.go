package encryption_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

const (
	year    = 365 * 24 * time.Hour
	refusal = "the namespace is encrypted, and this process has no encryption keys"
)

// keyTrouble returns what the health of a process that has just started says of its encryption keys.
func keyTrouble(t *testing.T, env *schedulertest.Env, codec encryption.Codec) string {
	t.Helper()
	err := client(env, codec).Health(t.Context())
	if err == nil {
		return ""
	}
	_, trouble, _ := strings.Cut(err.Error(), "encryption: ")
	trouble, _, _ = strings.Cut(trouble, "\n")
	return trouble
}

func TestAProcessWithNoCodecStoresNoPayloadInAnEncryptedNamespace(t *testing.T) {
	env, kind := start(t, keysOf(t, "a"))
	ctx := t.Context()
	testkit.Must(kindOf(t, client(env, nil)).Schedule(ctx, "old", "plain", scheduler.After(time.Minute)))(t)
	testkit.Must(kind.Schedule(ctx, "new", "secret", scheduler.After(year)))(t)
	env.Stop(env.Scheduler())

	restarted := env.AddScheduler(scheduler.Config{})
	keyless := kindOf(t, restarted)
	wantError(t, restarted.Health(ctx), refusal)
	_, err := keyless.Schedule(ctx, "k", "secret", scheduler.After(0))
	wantError(t, err, refusal)
	_, err = keyless.ScheduleMany(ctx, []scheduler.Item[string]{{Key: "k", Payload: "secret", When: scheduler.After(0)}})
	wantError(t, err, refusal)
	_, err = keyless.Update(ctx, "old", func(payload *string) error {
		*payload = "secret"
		return nil
	})
	wantError(t, err, refusal)
	bare := testkit.Must(scheduler.Define[json.RawMessage](restarted, "bare"))(t)
	testkit.Must(bare.Schedule(ctx, "k", nil, scheduler.After(year)))(t)

	saved := make(chan error, 1)
	testkit.Check(t, keyless.Handle(func(ctx context.Context, j *job) error {
		saved <- j.SaveProgress(ctx, []byte("secret"))
		return scheduler.Permanent(errors.New("secret"))
	}))
	env.Advance(time.Minute)
	wantError(t, testkit.Receive(t, saved), refusal)
	equal(t, bytes.Contains(bytes.Join(stored(t, env), nil), []byte("secret")), false)

	// The operator's word holds at once, and outlasts further encrypted payloads.
	testkit.Check(t, client(env, nil).RequireEncryption(ctx, false))
	testkit.Must(keyless.Schedule(ctx, "k", "plain", scheduler.After(year)))(t)
	testkit.Must(kind.Schedule(ctx, "new", "secret", scheduler.After(year)))(t)
	testkit.Must(kindOf(t, client(env, nil)).Schedule(ctx, "k", "plain", scheduler.After(year)))(t)
	testkit.Check(t, restarted.RequireEncryption(ctx, true))
	_, err = keyless.Schedule(ctx, "k", "secret", scheduler.After(0))
	wantError(t, err, refusal)
}

func TestAKeyThatIsStillNeededIsReportedAtStartUp(t *testing.T) {
	env, old := start(t, keysOf(t, "a"))
	ctx := t.Context()
	testkit.Must(old.Schedule(ctx, "done", "secret", scheduler.After(0)))(t)
	testkit.Must(old.Schedule(ctx, "far", "secret", scheduler.After(year)))(t)
	testkit.Must(old.Schedule(ctx, "series", "secret", scheduler.Every(year)))(t)
	handle(t, old)
	env.Advance(0)
	env.Stop(env.Scheduler())
	rotated := kindOf(t, client(env, keysOf(t, "b", "a")))

	equal(t, keyTrouble(t, env, keysOf(t, "b", "a")), "")
	equal(t, keyTrouble(t, env, keysOf(t, "b")), `the encryption key "a" is missing, and the key "far" of the kind remind needs it, as others may`)
	impostor := testkit.Must(encryption.NewAESGCM(encryption.Key{ID: "a", Secret: []byte("not the same one")}))(t)
	equal(t, strings.Contains(keyTrouble(t, env, impostor), `"a" has a different secret here`), true)

	running := env.AddScheduler(scheduler.Config{Codec: keysOf(t, "b")})
	testkit.Must(rotated.Update(ctx, "far", func(*string) error { return nil }))(t)
	equal(t, strings.Contains(keyTrouble(t, env, keysOf(t, "b")), `the key "series"`), true)
	testkit.Must(rotated.Schedule(ctx, "series", "secret", scheduler.Every(year)))(t)
	equal(t, keyTrouble(t, env, keysOf(t, "b")), "")
	testkit.Eventually(t, "the process that runs is healthy", func() bool { return running.Health(ctx) == nil })
	log := testkit.Must(env.JetStream().Stream(ctx, "UNLESS_default_LOG_0"))(t)
	equal(t, log.CachedInfo().Config.Metadata["unless.encryption_key.a"], "")
}
