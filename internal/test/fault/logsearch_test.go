//go:build fault && linux

package fault

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
)

// logSearch is a look at the messages that the broker has of a key, after an erase.
type logSearch struct {
	sent, returned time.Time
	// erased has the actions whose payloads must be gone, and found has those whose payloads are there.
	erased, found []string
}

var payloadPattern = regexp.MustCompile(`\{"ID":"([^"]+)","Takes"`)

func openLogs(t *testing.T, c *cluster) (logs []jetstream.Stream) {
	js := testkit.Must(connect("searcher", c.urls()))(t)
	t.Cleanup(js.Conn().Close)
	for shard := range shards {
		logs = append(logs, testkit.Must(retry.Get(t.Context(), func(ctx context.Context) (jetstream.Stream, error) {
			return js.Stream(ctx, c.names.StreamName(fmt.Sprint("LOG_", shard)))
		}))(t))
	}
	return logs
}

// surelyErased returns the actions that an erase covers, and whose schedules were answered before it was first sent.
func (k *key) surelyErased(erase int) []string {
	return k.answeredBefore(erase, func(place int) bool { return k.commands[place].schedules() && k.erases(erase, place) })
}

func (k *key) answeredBefore(erase int, covers func(place int) bool) (ids []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	sent, _ := k.tries(erase)
	for place, c := range k.commands {
		if _, answered := k.tries(place); covers(place) && !answered.IsZero() && answered.Before(sent) {
			ids = append(ids, c.task.ID)
		}
	}
	return ids
}

func (cs *clients) searchLogsOfTag(ctx context.Context, k *key) {
	for i := range taggedKeys {
		name := k.taggedKey(i)
		covers := func(place int) bool { return k.taggedKey(place) == name && k.nullifies(k.commands[place]) }
		cs.searchLog(ctx, k, name, k.answeredBefore(0, covers))
	}
}

// searchLog looks until the erased payloads are gone, or the key says that the overwriting is finished, or two minutes have passed.
func (cs *clients) searchLog(ctx context.Context, k *key, name string, erased []string) {
	if len(erased) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*testkit.Patience)
	defer cancel()
	var latest logSearch
	for pause := time.Duration(0); retry.Pause(ctx, pause) == nil; pause = time.Second {
		search := logSearch{sent: time.Now(), erased: erased}
		last, err := cs.records.Last(ctx, k.kind, name)
		if err != nil {
			continue
		}
		if search.found, err = payloadsIn(ctx, cs.logs[last.Shard], last.Name()); err != nil {
			continue
		}
		search.returned = time.Now()
		latest = search
		if len(search.left()) == 0 || last.Seq != 0 && last.OverwriteAt.IsZero() {
			break
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.logSearches = append(k.logSearches, latest)
}

func payloadsIn(ctx context.Context, log jetstream.Stream, timeline string) (ids []string, err error) {
	subjects := log.CachedInfo().Config.Subjects[0]
	subject := subjects[:len(subjects)-len(">")] + timeline
	for seq := uint64(1); ; {
		msg, err := broker.Next(ctx, log, subject, seq)
		if err != nil || msg == nil {
			return ids, err
		}
		for _, match := range payloadPattern.FindAllSubmatch(msg.Data, -1) {
			ids = append(ids, string(match[1]))
		}
		seq = msg.Sequence + 1
	}
}

func (s logSearch) left() []string {
	return slices.DeleteFunc(slices.Clone(s.found), func(id string) bool { return !slices.Contains(s.erased, id) })
}

func (v *verdict) judgeLogSearches(k *key) {
	for _, search := range k.logSearches {
		switch left := search.left(); {
		case search.returned.IsZero():
			v.report(erasedLeavesLog, k, "the log could not be searched")
		case len(left) > 0 && v.mayBeStale(search.sent, search.returned):
			v.counts["searches of the log: not judged, as a deposed leader may have answered"]++
		case len(left) > 0:
			v.report(erasedLeavesLog, k, fmt.Sprintf("at %s the log still had the payloads of %q", clockTime(search.returned), left))
		case len(search.found) > 0:
			v.counts["searches of the log: found only payloads that may stay"]++
		default:
			v.counts["searches of the log: found no payload"]++
		}
	}
}
