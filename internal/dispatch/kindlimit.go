package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

const (
	// maxKinds is how many kinds a namespace's processes may handle at one time. Each needs a consumer of READY.
	maxKinds = 2000
	// unusedAfter is how long a consumer that no one pulls from must have been quiet to count as unused.
	unusedAfter = 3 * time.Second
	// limitRetry is how often a kind that has no room tries again, and how often the consumers are listed for it.
	limitRetry = 2 * time.Second
)

var errTooManyKinds = errors.New("there is no room for another kind")

// unusedConsumers remembers a listing of READY's consumers, as one serves many new kinds.
type unusedConsumers struct {
	lock     *semaphore.Weighted
	names    []string
	listedAt time.Time
}

// createAtLimit makes room for a consumer, and makes it. It first lifts the broker's default limit,
// and then deletes the consumers of retired kinds. That loses nothing: their hints stay in READY,
// their pauses stay in the control bucket, and a worker that wants such a consumer makes it again.
func (w *Worker) createAtLimit(ctx context.Context, create func(context.Context) (jetstream.Consumer, error)) (jetstream.Consumer, error) {
	if w.unused.lock.Acquire(ctx, 1) != nil {
		return nil, retry.GaveUp(ctx, nil)
	}
	defer w.unused.lock.Release(1)
	consumers, err := retry.Get(ctx, w.liftDefaultLimit)
	for freed := true; err == nil && freed; freed, err = w.deleteUnused(ctx) {
		if consumer, err := create(ctx); !errors.Is(err, jetstream.ErrMaximumConsumersLimit) {
			return consumer, err
		}
	}
	if err != nil {
		return nil, fmt.Errorf("make room for a consumer: %w", err)
	}
	return nil, fmt.Errorf("%w: the %d consumers of stream %s are in use; a namespace can handle %d kinds, "+
		"or fewer if the account or that stream has a lower max_consumers", errTooManyKinds, consumers, w.Namespace.StreamName("READY"), maxKinds)
}

// liftDefaultLimit gives READY a limit of its own, unless it or the account has one. It returns the number of consumers.
func (w *Worker) liftDefaultLimit(ctx context.Context) (consumers int, err error) {
	ready, err := w.JS.Stream(ctx, w.Namespace.StreamName("READY"))
	if err != nil {
		return 0, err
	}
	config, consumers := ready.CachedInfo().Config, ready.CachedInfo().State.Consumers
	if config.MaxConsumers > 0 {
		return consumers, nil
	}
	account, err := w.JS.AccountInfo(ctx)
	if err != nil || account.Limits.MaxConsumers > 0 || account.Tiers[fmt.Sprint("R", config.Replicas)].Limits.MaxConsumers > 0 {
		return consumers, err
	}
	config.MaxConsumers = maxKinds + len(hint.Causes())
	_, err = w.JS.UpdateStream(ctx, config)
	return consumers, err
}

// deleteUnused deletes the unused consumer that has been quiet the longest, if there is one.
func (w *Worker) deleteUnused(ctx context.Context) (freed bool, err error) {
	u := &w.unused
	if len(u.names) == 0 && time.Since(u.listedAt) >= limitRetry {
		if u.names, err = w.listUnused(ctx); err != nil {
			return false, err
		}
		u.listedAt = time.Now()
	}
	for len(u.names) > 0 {
		name := u.names[0]
		u.names = u.names[1:]
		consumer, err := retry.Get(ctx, func(ctx context.Context) (jetstream.Consumer, error) { return w.Ready.Consumer(ctx, name) })
		if err == nil {
			if !isUnused(consumer.CachedInfo()) {
				continue
			}
			w.Namespace.Logger.InfoContext(ctx, "deleting the consumer of a kind that no process handles, to make room", "consumer", name)
			err = retry.Do(ctx, func(ctx context.Context) error { return w.Ready.DeleteConsumer(ctx, name) })
		}
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			err = nil // Another process was first.
		}
		return err == nil, err
	}
	return false, nil
}

func (w *Worker) listUnused(ctx context.Context) (names []string, err error) {
	handled := map[string]bool{}
	for _, q := range w.queues() {
		handled[q.consumer] = true
	}
	var unused []*jetstream.ConsumerInfo
	listing := w.Ready.ListConsumers(ctx)
	for info := range listing.Info() {
		if strings.HasPrefix(info.Name, broker.KindConsumerPrefix) && !handled[info.Name] && isUnused(info) {
			unused = append(unused, info)
		}
	}
	slices.SortFunc(unused, func(a, b *jetstream.ConsumerInfo) int { return lastUse(a).Compare(lastUse(b)) })
	for _, info := range unused {
		names = append(names, info.Name)
	}
	return names, listing.Err()
}

func isUnused(info *jetstream.ConsumerInfo) bool {
	return info.NumWaiting == 0 && info.TimeStamp.Sub(lastUse(info)) >= unusedAfter
}

func lastUse(info *jetstream.ConsumerInfo) time.Time {
	if last := info.Delivered.Last; last != nil {
		return *last
	}
	return info.Created
}
