package sqltx_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/sqltx"
)

// pickyCodec encrypts, except for the key "unlucky".
type pickyCodec struct{ encryption.Codec }

func (c pickyCodec) Encode(ctx context.Context, plain encryption.Input) ([]byte, error) {
	if plain.Key == "unlucky" {
		return nil, errors.New("the key service is away")
	}
	return c.Codec.Encode(ctx, plain)
}

func newEncryptedShop[Tx any](t *testing.T, p *pool[Tx]) *shop[Tx] {
	codec := testkit.Must(encryption.NewAESGCM(encryption.Key{ID: "test", Secret: make([]byte, 32)}))(t)
	return newShopWith(t, p, scheduler.Config{Codec: pickyCodec{codec}})
}

func rowsAreEncrypted[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newEncryptedShop(t, p), t.Context()
	p.commit(t, func(tx Tx) {
		contains(t, fmt.Sprint(errorOf(s.inTx.Schedule(ctx, tx, "unlucky", "diagnosis", inAnHour))), "the key service is away")
		s.schedule(t, tx, "patient", "diagnosis", inAnHour)
		s.schedule(t, tx, "stale", "history", inAnHour, scheduler.IssuedAt(s.Now().Add(-30*24*time.Hour)))
	})
	var stored []byte
	testkit.Check(t, p.admin.QueryRowContext(ctx, `SELECT payload FROM unless_outbox ORDER BY seq LIMIT 1`).Scan(&stored))
	equal(t, "the row shows the payload", bytes.Contains(stored, []byte("diagnosis")), false)

	keyless, _, _ := openOutbox(t, p, s.AddScheduler(scheduler.Config{}), sqltx.OutboxConfig{Logger: s.log.logger()})
	equal(t, "the result of a relay with no key", testkit.Must(keyless.Relay(ctx))(t), sqltx.RelayResult{Sent: 1, Parked: 1})
	s.Advance(time.Hour)
	s.wantRan(t, "diagnosis")

	with, without := testkit.Must(s.outbox.Problems(ctx, 0))(t)[0], testkit.Must(keyless.Problems(ctx, 0))(t)[0]
	equal(t, "the problem with the key", fmt.Sprintf("%s %t", with.Payload, with.Encrypted), `"history" false`)
	equal(t, "the problem without the key", without.Payload == nil && without.Encrypted, true)
}

func reasonsAreEncrypted[Tx any](t *testing.T, p *pool[Tx]) {
	s, ctx := newEncryptedShop(t, p), t.Context()
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "one", "", inAnHour)
		s.schedule(t, tx, "all", "", inAnHour, scheduler.Tags("ward"))
	})
	s.relay(t, sqltx.RelayResult{Sent: 2})
	p.commit(t, func(tx Tx) {
		testkit.Must(s.inTx.Cancel(ctx, tx, "one", scheduler.Reason("diagnosis of one")))(t)
		testkit.Must(s.outbox.CancelAll(ctx, tx, scheduler.Selector{Tag: "ward"}, scheduler.Reason("diagnosis of all")))(t)
	})
	equal(t, "rows that show a reason", p.count(t, "unless_outbox WHERE command LIKE '%diagnosis%'"), 0)

	keyless, _, _ := openOutbox(t, p, s.AddScheduler(scheduler.Config{}), sqltx.OutboxConfig{Logger: s.log.logger()})
	equal(t, "the result of a relay with no key", testkit.Must(keyless.Relay(ctx))(t), sqltx.RelayResult{Sent: 2})
	for _, key := range []string{"one", "all"} {
		testkit.Must(s.kind.Await(ctx, key, onlyAction(t, s.kind, key).ID))(t)
		equal(t, "the reason", testkit.Must(s.kind.Timeline(ctx, key))(t).Events[1].Reason, "diagnosis of "+key)
	}
}

// The two rows of "same" have different bytes. If the second counted as a replacement, the first would not be sent.
func overdueEncryptedSeriesAreCompared[Tx any](t *testing.T, p *pool[Tx]) {
	s := newEncryptedShop(t, p)
	hourly := scheduler.Every(time.Hour, scheduler.From(s.Now().Add(time.Hour)))
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "same", "same", hourly)
		s.schedule(t, tx, "changed", "old", hourly)
		s.schedule(t, tx, "relabelled", "unlabelled", hourly)
	})
	s.Advance(30 * time.Minute)
	p.commit(t, func(tx Tx) {
		s.schedule(t, tx, "same", "same", hourly)
		s.schedule(t, tx, "changed", "new", hourly)
		s.schedule(t, tx, "relabelled", "unlabelled", hourly, forClinic)
	})
	s.Advance(40 * time.Minute)
	s.relay(t, sqltx.RelayResult{Sent: 6})
	s.Advance(time.Minute)
	s.wantRan(t, "new", "same", "unlabelled")
	for key, bothSent := range map[string]bool{"same": true, "changed": false, "relabelled": false} {
		equal(t, "whether both rows of "+key+" were sent", s.seriesOf(t, key).Redeclared, bothSent)
	}
}

func baggageIsTheWriters[Tx any](t *testing.T, p *pool[Tx]) {
	s := newShopWith(t, p, scheduler.Config{Baggage: true})
	with := func(members string) context.Context {
		return baggage.ContextWithBaggage(t.Context(), testkit.Must(baggage.Parse(members))(t))
	}
	p.commit(t, func(tx Tx) {
		testkit.Must(s.inTx.Schedule(with("from=writer"), tx, "with", "", inAnHour))(t)
		s.schedule(t, tx, "without", "", inAnHour)
	})
	testkit.Must(s.outbox.Relay(with("from=relay")))(t)
	for key, want := range map[string]string{"with": "from=writer", "without": ""} {
		equal(t, "the baggage of "+key, testkit.Must(s.kind.Timeline(t.Context(), key))(t).Events[0].Baggage, want)
	}
}
