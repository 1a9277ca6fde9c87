package server

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// withKey returns a second server of the rig's namespace. Unlike the first, it has an encryption key.
func (r *rig) withKey() *rig {
	keys := testkit.Must(encryption.ParseKeys("test:" + base64.StdEncoding.EncodeToString(make([]byte, 32))))(r.t)
	return serve(r.t, r.AddScheduler(scheduler.Config{Shards: 2, Codec: testkit.Must(encryption.NewAESGCM(keys...))(r.t)}), Config{}, atRoot)
}

func TestOnlyAServerWithTheKeyShowsAnEncryptedPayload(t *testing.T) {
	t.Parallel()
	keyless := newRig(t, Config{}, atRoot)
	keyed := keyless.withKey()
	const payload = `{"name":  "Ada"}`
	keyless.schedule("remind", "plain", time.Hour, payload)
	keyed.schedule("remind", "single", time.Hour, payload)
	post[wire.BatchResult](keyed, "/v1/schedule/batch", `{"items": [{"kind": "remind", "key": "series", "every": "1h", "payload": `+payload+`}]}`)
	for r, want := range map[*rig]string{keyed: "false " + payload, keyless: "true "} {
		single, series, plain := r.timeline("remind", "single").Actions[0], r.timeline("remind", "series").Series, r.timeline("remind", "plain").Actions[0]
		equal(t, "the action", fmt.Sprintf("%t %s", single.Encrypted, single.Payload), want)
		equal(t, "the series", fmt.Sprintf("%t %s", series.Encrypted, series.Payload), want)
		equal(t, "the plain action", fmt.Sprintf("%t %s", plain.Encrypted, plain.Payload), "false "+payload)
	}
}

func TestBaggageOfARequestReachesTheHandler(t *testing.T) {
	t.Parallel()
	env := schedulertest.New(t, schedulertest.Config{Scheduler: scheduler.Config{Shards: 2, Baggage: true}})
	r, got := serve(t, env.Scheduler(), Config{}, atRoot), ""
	testkit.Check(t, testkit.Must(r.server.kind("remind"))(t).Handle(func(ctx context.Context, _ *job) error {
		got = baggage.FromContext(ctx).String()
		return nil
	}))
	r.do(http.MethodPost, "/v1/schedule", `{"kind": "remind", "key": "a", "after": "1m"}`, "Baggage", "request=42")
	env.Advance(time.Minute)
	equal(t, "the handler's baggage", got, "request=42")
}
