package owner_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/owner"
	"github.com/unless/unless/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// lapse is how long a silent owner keeps a shard.
const lapse = 4 * time.Second

func newSet(t *testing.T, shards int) owner.Set {
	t.Parallel()
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	return owner.Set{
		Bucket: testkit.Must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "control"}))(t),
		Name:   "job", Count: shards, Conn: js.Conn(), Subject: "jobs", Health: health.New(testkit.Logger(t)),
	}
}

// process competes for a set, and counts the jobs that it is doing.
type process struct {
	t    *testing.T
	jobs atomic.Int64
	stop func()
}

func compete(t *testing.T, set owner.Set) *process {
	p := &process{t: t}
	p.stop = testkit.Run(t, func(ctx context.Context) error {
		return set.Compete(ctx, func(ctx context.Context, _ int) {
			p.jobs.Add(1)
			defer p.jobs.Add(-1)
			<-ctx.Done()
		})
	})
	return p
}

func (p *process) await(jobs int64) {
	p.t.Helper()
	testkit.Eventually(p.t, "the process has its share", func() bool { return p.jobs.Load() == jobs })
}

func TestShardsAreSharedAndHandedBack(t *testing.T) {
	set := newSet(t, 2)
	first := compete(t, set)
	first.await(2)
	second := compete(t, set)
	second.await(1)
	first.await(1)
	first.stop()
	second.await(2)
	second.stop()
	for _, key := range []string{"job.0", "job.1"} {
		if id := testkit.Must(set.Bucket.Get(t.Context(), key))(t).Value(); len(id) > 0 {
			t.Errorf("%s still names %s", key, id)
		}
	}
}

func TestADeadOwnerLosesItsShardAtOnceAndASilentOneAfterTheLapse(t *testing.T) {
	set := newSet(t, 2)
	testkit.Must(set.Conn.Subscribe("jobs.alive.silent", func(*nats.Msg) {}))(t)
	testkit.Must(set.Bucket.PutString(t.Context(), "job.0", "silent"))(t)
	testkit.Must(set.Bucket.PutString(t.Context(), "job.1", "dead"))(t)
	began, started := time.Now(), make(chan int, 2)
	testkit.Run(t, func(ctx context.Context) error {
		return set.Compete(ctx, func(ctx context.Context, shard int) {
			started <- shard
			<-ctx.Done()
		})
	})
	if shard := testkit.Receive(t, started); shard != 1 {
		t.Fatal("the silent owner's shard was taken first")
	}
	if testkit.Receive(t, started); time.Since(began) < lapse {
		t.Fatalf("the silent owner's shard was taken after %s", time.Since(began))
	}
}

func TestAJobThatGivesUpLeavesItsShardToAnother(t *testing.T) {
	set := newSet(t, 1)
	tried := make(chan struct{}, 1)
	testkit.Run(t, func(ctx context.Context) error {
		return set.Compete(ctx, func(context.Context, int) { tried <- struct{}{} })
	})
	testkit.Receive(t, tried)
	compete(t, set).await(1)
}
