package crash

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/eventstore"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/projections"
)

const bystander = "bystander"

func TestAKillDuringErasesLeavesNothingReadable(t *testing.T) {
	t.Parallel()
	config := nodeConfig{Dir: t.TempDir(), Idle: true}
	p := start(t, config)
	c := connect(t, p.url)
	// With the first record in place, the log has never been cut, which would be a reason of its own to close its block.
	p.schedule(bystander, secretOf(bystander), year)
	keys := keysOf("patient", 100)
	held := map[string]eventstore.Record{}
	for _, key := range keys {
		p.schedule(key, secretOf(key), year)
		held[key] = c.last(key)
		p.want(action.Cancelled, order{Verb: "cancel", Key: key, Text: secretOf(key)})
	}

	killed := c.at(moment{subject: deleteSubject, nth: 10}, p.kill)
	for _, key := range keys {
		p.send(order{Verb: "erase", Key: key})
	}
	testkit.Receive(t, killed)

	p = start(t, config)
	c = connect(t, p.url)
	erased := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !slices.ContainsFunc(c.last(key).Events, isErasure) })
	inFiles := func() []string {
		copies := secretsIn(t, config.Dir)
		return slices.DeleteFunc(slices.Clone(erased), func(key string) bool { return copies[key] == 0 })
	}
	cutShort := len(inFiles())
	t.Logf("%d erases were recorded, and %d of them cut short", len(erased), cutShort)
	if cutShort < 2 {
		t.Fatal("the kill cut too few erases short to show anything")
	}

	// The readers know by this record that they have heard all.
	p.schedule("end", "", year)
	for route, leaks := range map[string][]string{
		"History":  leaksOfHistory(c, erased),
		"Timeline": leaksOfTimeline(c, erased),
		"Payload":  leaksOfPayload(c, erased, held),
		"Tail":     leaksOfTail(c, erased),
		"a group":  leaksOfGroup(c, erased),
	} {
		if len(leaks) > 0 {
			t.Errorf("%s gives %d things that were erased, such as %s", route, len(leaks), leaks[0])
		}
	}

	p.run()
	// The broker notes a delete before it overwrites. If the kill came between the two, only a cut reaches that one record.
	testkit.Eventually(t, "all but one key are overwritten", func() bool { return len(inFiles()) <= 1 })
	p.kill()
	p = start(t, config)
	c = connect(t, p.url)
	for _, key := range keys {
		if timeline := testkit.Must(c.kind.Timeline(t.Context(), key))(t); !slices.Contains(erased, key) && len(timeline.Events) != 2 {
			t.Errorf("%s was not erased, and has the events %+v", key, timeline.Events)
		}
	}
	if leaks := leaksOfHistory(c, erased); leaks != nil {
		t.Errorf("after another kill, History gives %v", leaks)
	}

	t.Logf("left for a cut: %v", inFiles())
	testkit.Check(t, c.s.SetRetention(t.Context(), time.Second))
	p.run()
	testkit.Eventually(t, "no file has what was erased", func() bool { return len(inFiles()) == 0 })
	c.wantWaiting(bystander, secretOf(bystander))
}

// A delete cannot reach a record that was cut off, but its bytes stay for as long as its block does.
// On a quiet log, that block is the last one, which nothing else would close.
func TestErasedTextThatACutLeftBehindLeavesTheFiles(t *testing.T) {
	t.Parallel()
	const key = "patient"
	config := nodeConfig{Dir: t.TempDir(), Retention: time.Second}
	p := start(t, config)
	c := connect(t, p.url)
	p.schedule(key, secretOf(key), year)
	p.schedule(bystander, secretOf(bystander), year)
	end := c.end()
	c.litter("litter", 2, largePayload) // They fit in the first block.
	c.awaitCutPast(end)
	if copies := secretsIn(t, config.Dir)[key]; copies < 2 {
		t.Fatalf("the files have %d copies of the payload, want the carried one and the one that was cut off", copies)
	}

	p.want(action.Erased, order{Verb: "erase", Key: key})
	// What is left to do must not rest on the eraser's memory.
	p.kill()
	c = connect(t, start(t, config).url)
	testkit.Eventually(t, "no file has what was erased", func() bool { return secretsIn(t, config.Dir)[key] == 0 })
	c.wantWaiting(bystander, secretOf(bystander))
}

func isErasure(e action.Event) bool { return e.Type == action.TimelineErased }

// leaksOfEvents takes any event that has a secret, or that schedules an erased action, for a leak.
func leaksOfEvents(key string, events ...action.Event) (leaks []string) {
	for _, event := range events {
		if event.Type == action.TaskScheduled || strings.Contains(fmt.Sprintf("%+v", event), secretOf(key)) {
			leaks = append(leaks, fmt.Sprintf("the %s of %s", event.Type, key))
		}
	}
	return leaks
}

func leaksOfPayloadCall(key string, payload []byte, err error) []string {
	if len(payload) == 0 && errors.Is(err, eventstore.ErrNotFound) {
		return nil
	}
	return []string{fmt.Sprintf("the payload of %s: %q, %v", key, payload, err)}
}

func leaksOfRecord(c *client, record eventstore.Record) []string {
	payload, err := c.s.Store().Payload(c.t.Context(), record, record.Key)
	return append(leaksOfPayloadCall(record.Key, payload, err), leaksOfEvents(record.Key, record.Events...)...)
}

func leaksOfHistory(c *client, erased []string) (leaks []string) {
	for _, key := range erased {
		for _, record := range testkit.Must(c.s.Store().History(c.t.Context(), kindName, key))(c.t) {
			leaks = append(leaks, leaksOfRecord(c, record)...)
		}
	}
	return leaks
}

func leaksOfTimeline(c *client, erased []string) (leaks []string) {
	for _, key := range erased {
		leaks = append(leaks, leaksOfEvents(key, testkit.Must(c.kind.Timeline(c.t.Context(), key))(c.t).Events...)...)
	}
	return leaks
}

func leaksOfPayload(c *client, erased []string, held map[string]eventstore.Record) (leaks []string) {
	for _, key := range erased {
		payload, err := c.s.Store().Payload(c.t.Context(), held[key], key)
		leaks = append(leaks, leaksOfPayloadCall(key, payload, err)...)
	}
	return leaks
}

func leaksOfTail(c *client, erased []string) (leaks []string) {
	ctx, cancel := context.WithTimeout(c.t.Context(), testkit.Patience)
	defer cancel()
	heardAll := errors.New("heard all")
	err := c.s.Store().Tail(ctx, 0, eventstore.Position{}, func(record eventstore.Record) error {
		if record.Key == "end" {
			return heardAll
		}
		if slices.Contains(erased, record.Key) {
			leaks = append(leaks, leaksOfRecord(c, record)...)
		}
		return nil
	})
	if !errors.Is(err, heardAll) {
		c.t.Fatal(err)
	}
	return leaks
}

func leaksOfGroup(c *client, erased []string) (leaks []string) {
	heardAll := make(chan struct{}, 1)
	group := testkit.Must(projections.NewGroup(c.s.Store(), projections.GroupConfig{
		Name: "audit",
		Handle: func(ctx context.Context, event *projections.Event) error {
			if event.Key == "end" {
				heardAll <- struct{}{}
			}
			if slices.Contains(erased, event.Key) {
				payload, err := event.Payload(ctx)
				leaks = slices.Concat(leaks, leaksOfPayloadCall(event.Key, payload, err), leaksOfEvents(event.Key, event.Event))
			}
			return nil
		},
	}))(c.t)
	stop := testkit.Run(c.t, group.Run)
	testkit.Receive(c.t, heardAll)
	stop()
	return leaks
}
