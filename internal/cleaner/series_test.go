package cleaner_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/internal/history"

	"github.com/unless/unless/action"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestCarriesKeepSeriesSkipsAndChangedPayloads(t *testing.T) {
	t.Parallel()
	p, ctx := newProcess(t, embedded.Config{}), t.Context()
	first := p.Now()
	testkit.Must(p.kind.Schedule(ctx, "series", "yearly", scheduler.Every(year, scheduler.From(first))))(t)
	p.execute("series", rules.Start{Claim: "c", Lease: time.Minute}, rules.Finish{Claim: "c", Ending: rules.EndPermanent, Error: "broken"},
		rules.Update{Payload: []byte(`"edited"`)})
	testkit.Must(p.kind.Skip(ctx, "only a skip", first.Add(year)))(t)
	p.schedule("debounced", "first", year, scheduler.Mode(action.ModeDebounce))
	p.schedule("debounced", "second", year, scheduler.Mode(action.ModeDebounce))
	p.pass(2 * retention)
	view := func() []any { return []any{p.view("series"), p.view("only a skip"), p.view("debounced")} }
	before := view()
	same(t, "the number of the series' events", len(testkit.Must(p.kind.Timeline(ctx, "series"))(t).Events), 6)

	stop := p.run()
	for carry := range 2 {
		p.cutAll()
		same(t, fmt.Sprint("the keys after carry ", carry+1), view(), before)
		same(t, "the series listed", len(testkit.Must(p.ListSeries(ctx, scheduler.SeriesQuery{}))(t).Series), 1)
	}
	stop()
	for _, want := range []string{`"edited"`, `"yearly"`} {
		p.pass(year)
		last := p.execute("series", rules.Start{Claim: want, Lease: time.Minute})
		attempt, _ := last.Timeline.Attempt(want)
		same(t, "the payload", string(testkit.Must(history.Load(ctx, p.log, last, attempt))(t).Payload), want)
		p.execute("series", rules.Finish{Claim: want, Ending: rules.EndSuccess})
	}
}
