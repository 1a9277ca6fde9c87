package cleaner_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/encryption"
	"github.com/unless/unless/internal/coding"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/history"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

// addItem gives the item its id as its payload.
func (p *process) addItem(item string) {
	p.t.Helper()
	p.pass(time.Second)
	options := []scheduler.ScheduleOption{scheduler.Mode(action.ModeDigest), scheduler.ItemID(item)}
	testkit.Must(p.kind.Schedule(p.t.Context(), "digest", item, scheduler.After(year), options...))(p.t)
}

func (p *process) wantItems(want ...string) {
	p.t.Helper()
	ctx := p.t.Context()
	id := testkit.Must(p.kind.Timeline(ctx, "digest"))(p.t).Actions[0].ID
	_, items, err := p.kind.GetDigest(ctx, "digest", id)
	testkit.Check(p.t, err)
	same(p.t, "the items", items, want)
}

// wantNoTrace looks at the data and the document of every record in the log.
func (p *process) wantNoTrace(text string) {
	p.t.Helper()
	search := func(record eventlog.Record, why error) (more bool, err error) {
		document, err := json.Marshal(record.Document())
		if bytes.Contains(append(document, record.Data...), []byte(text)) {
			p.t.Errorf("record %d has %q", record.Seq, text)
		}
		return true, errors.Join(why, err)
	}
	testkit.Check(p.t, p.log.Scan(p.t.Context(), 0, max(p.floor(), 1), search))
}

func TestCarriesKeepTheItemsOfADigest(t *testing.T) {
	t.Parallel()
	p, ctx := newProcess(t, embedded.Config{}), t.Context()
	for _, item := range []string{"withdrawn", "a", "bb", "ccc"} {
		p.addItem(item)
	}
	testkit.Must(p.kind.Cancel(ctx, "digest", scheduler.ItemID("withdrawn")))(t)
	stop := p.run()
	p.cutAll()
	p.wantItems("a", "bb", "ccc")

	testkit.Must(p.kind.Cancel(ctx, "digest", scheduler.ItemID("bb")))(t)
	p.addItem("dddd")
	before := testkit.Must(p.log.Last(ctx, "k", "digest"))(t)
	p.cutAll()
	stop()
	p.wantItems("a", "ccc", "dddd")
	stored := testkit.Must(history.PlainCurrentPayload(ctx, p.log, before, before.Timeline.IDs()[0]))(t)
	same(t, "the payload by pointers that are cut", string(stored), `["a","ccc","dddd"]`)

	p.pass(year)
	last := p.execute("digest", rules.Start{Claim: "c", Lease: time.Minute})
	attempt, _ := last.Timeline.Attempt("c")
	loaded := testkit.Must(history.Load(ctx, p.log, before, attempt))(t)
	same(t, "the event that made it", loaded.Scheduled.Type, action.TaskScheduled)
}

func TestAStampedEraseLeavesNoTraceOfEarlierItems(t *testing.T) {
	t.Parallel()
	for _, state := range []action.State{action.StateWaiting, action.StateCompleted} {
		p := newProcess(t, embedded.Config{})
		p.addItem("secret one")
		p.addItem("secret two")
		stamp := p.Now()
		p.addItem("later")
		if state == action.StateCompleted {
			p.execute("digest", rules.Reschedule{When: rules.After(0)},
				rules.Start{Claim: "c", Lease: time.Minute}, rules.Finish{Claim: "c", Ending: rules.EndSuccess})
		}
		testkit.Must(p.kind.Erase(t.Context(), "digest", scheduler.IssuedAt(stamp)))(t)
		p.wantItems("later")
		p.wantNoTrace("secret")
	}
}

func TestTheKeyOfAnyCarriedItemIsFoundInUse(t *testing.T) {
	t.Parallel()
	p := newProcess(t, embedded.Config{})
	codecOf := func(id string) encryption.Codec {
		secret := bytes.Repeat([]byte(id[:1]), 32)
		return testkit.Must(encryption.NewAESGCM(encryption.Key{ID: id, Secret: secret}))(t)
	}
	p.addItem("plain")
	p = p.open(p.js, scheduler.Config{Codec: codecOf("old")}, time.Millisecond)
	p.addItem("encrypted")
	p.run()
	p.cutAll()
	p.wantItems("plain", "encrypted")

	use, _, err := history.FindKeyUse(t.Context(), p.log, coding.Coder{Codec: codecOf("new")}, 0, 0, []string{"old"})
	testkit.Check(t, err)
	same(t, "the use", use, history.KeyUse{Kind: "k", Key: "digest", EncryptionKey: "old"})
}
