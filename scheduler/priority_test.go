package scheduler_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

var (
	high = scheduler.Priority(action.PriorityHigh)
	low  = scheduler.Priority(action.PriorityLow)
)

// startOrder notes the first letter of each key as its action starts.
type startOrder struct {
	mu      sync.Mutex
	letters string
}

func (o *startOrder) note(_ context.Context, j *job) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.letters += j.Key[:1]
	return nil
}

func (o *startOrder) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.letters
}

// addDue schedules the keys prefix0, prefix1 and so on, to run at once.
func (p *probe) addDue(prefix string, n int, options ...scheduler.ScheduleOption) {
	p.t.Helper()
	items := make([]scheduler.Item[string], n)
	for i := range items {
		items[i] = scheduler.Item[string]{Key: fmt.Sprint(prefix, i), When: scheduler.After(0), Options: options}
	}
	testkit.Must(p.ScheduleMany(p.ctx(), items))(p.t)
}

// The manual shows the body of this function.
func resetAheadOfNews(ctx context.Context, news, reset *scheduler.Kind[string], send scheduler.Handler[string]) error {
	for _, kind := range []*scheduler.Kind[string]{news, reset} {
		if err := kind.Handle(send, scheduler.SharedRate("mail", 10, time.Second)); err != nil {
			return err
		}
	}
	_, err := reset.Schedule(ctx, "user-7", "Your link", scheduler.After(0), scheduler.Priority(action.PriorityHigh))
	return err
}

func TestAKindsPriorityIsADefaultThatReachesHandlersAndOccurrences(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t, low)
	normal := scheduler.Priority(action.PriorityNormal)
	equal(t, "the default", p.add("a", "", time.Hour).Priority, action.PriorityLow)
	equal(t, "its own", p.add("b", "", time.Hour, normal).Priority, action.PriorityNormal)
	testkit.Must(p.Schedule(p.ctx(), "series", "", scheduler.Every(time.Hour), high))(t)
	equal(t, "the series", p.timeline("series").Series.Priority, action.PriorityHigh)
	equal(t, "its occurrence", p.timeline("series").Actions[0].Priority, action.PriorityHigh)
	wantRefusal(t, errorOf(p.Schedule(p.ctx(), "c", "", scheduler.After(0), scheduler.Priority(2))), "priority", "high")

	var got action.Priority
	send := func(_ context.Context, j *job) error { got = j.Priority; return nil }
	testkit.Check(t, resetAheadOfNews(p.ctx(), p.Kind, define(t, p.s, "reset").Kind, send))
	env.Advance(time.Second)
	equal(t, "the job", got, action.PriorityHigh)
}

func TestTheHigherStartsFirstAndOneStartIn20GoesToALowerOne(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.addDue("l", 3, low)
	p.addDue("n", 3)
	p.addDue("a", 20, high, scheduler.Tenant("a"))
	env.Advance(time.Second)
	p.addDue("b", 20, high, scheduler.Tenant("b"))
	env.Advance(time.Second)
	var order startOrder
	p.handle(order.note, scheduler.Concurrency(1))
	env.Advance(time.Second)
	turns := strings.Repeat("ab", 20)
	equal(t, "the order", order.String(), turns[:19]+"n"+turns[19:38]+"l"+turns[38:]+"nnll")
}

func TestAPriorityOutlastsTheFarTimersAndARetry(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	var order startOrder
	p.handle(func(ctx context.Context, j *job) error {
		_ = order.note(ctx, j)
		if j.Key == "high" && j.Attempt == 1 {
			return errHandler
		}
		return nil
	}, scheduler.Rate(1, time.Second))
	p.addMany("n", 10, allAfter(time.Hour))
	p.add("high", "", time.Hour+100*time.Millisecond, high)
	env.Advance(2 * time.Hour)
	if got := order.String(); len(got) != 12 || strings.Index(got, "h") > 2 || strings.LastIndex(got, "h") > 6 {
		t.Errorf("the order is %s", got)
	}
}

func TestAHighActionPassesTheKindsOfOtherProcessesOnItsSharedRate(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	other := env.AddScheduler(scheduler.Config{})
	rate := scheduler.SharedRate("mail", 1, time.Second)
	var order startOrder
	for _, name := range []string{"a", "b", "c", "d"} {
		define(t, other, name, low).handle(order.note, rate).addDue(name, 10)
	}
	// With one slot, the next high action is not ready at the moment when its forerunner starts.
	p.handle(order.note, rate, scheduler.Concurrency(1))
	env.Advance(8200 * time.Millisecond)
	before := order.String()
	for _, name := range []string{"a", "b", "c", "d"} {
		if n := strings.Count(before, name); n < 2 || len(before) != 9 {
			t.Fatalf("the low kinds started as %s", before)
		}
	}
	p.addDue("H", 21, high)
	env.Advance(22 * time.Second)
	after := strings.TrimPrefix(order.String(), before)
	if len(after) != 22 || strings.Count(after, "H") != 21 || after[19] == 'H' {
		t.Errorf("then they started as %s", after)
	}
}

func TestAHighKindThatCannotStartLeavesTheSharedRateToTheOthers(t *testing.T) {
	t.Parallel()
	rate := scheduler.SharedRate("mail", 1, time.Second)
	busy := func(context.Context, *job) error { return scheduler.KindBusy(time.Hour) }
	for name, c := range map[string]struct {
		handler scheduler.Handler[string]
		options []scheduler.HandleOption
		// Of 12 turns, the high kind has these, and the low one at least those.
		high, low int
	}{
		"it has a slower rate": {succeed, []scheduler.HandleOption{rate, scheduler.Rate(1, 4*time.Second)}, 3, 9},
		"its service is busy":  {busy, []scheduler.HandleOption{rate}, 1, 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env, urgent := onFakeTime(t, high)
			urgent.handle(c.handler, c.options...).addDue("h", 12)
			env.Advance(100 * time.Millisecond)
			news := define(t, urgent.s, "news", low).handle(succeed, rate)
			news.addDue("l", 15)
			env.Advance(11400 * time.Millisecond)
			if h, l := len(urgent.starts()), len(news.starts()); h != c.high || l < c.low || h+l > 12 {
				t.Errorf("%d high and %d low actions have started", h, l)
			}
		})
	}
}

func TestATenantsRateSpansItsPriorities(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	p.addDue("l", 2, low, scheduler.Tenant("a"))
	p.addDue("h", 2, high, scheduler.Tenant("a"))
	env.Advance(time.Second)
	var order startOrder
	start := env.Now()
	p.handle(order.note, scheduler.TenantRate(1, 10*time.Second))
	env.Advance(time.Minute)
	equal(t, "the order", order.String(), "hhll")
	equalSlices(t, "the starts", p.startsOf("a", start), []int{0, 10, 20, 30})
}

func TestALowActionDoesNotKeepAHighOneOfItsKeyInTheBacklog(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	var order startOrder
	p.handle(order.note, scheduler.Rate(1, time.Second))
	p.addDue("n", 12)
	env.Advance(100 * time.Millisecond)
	add := scheduler.Mode(action.ModeAdd)
	p.add("key", "news", 0, add, low)
	p.add("key", "reset", 4*time.Second, add, high)
	env.Advance(7 * time.Second)
	equal(t, "the order", order.String(), "nnnnnkkn")
	p.wantRuns("key", "news", "reset")
}

func TestAnActionWhosePriorityIsLoweredLosesItsPlace(t *testing.T) {
	t.Parallel()
	env, p := onFakeTime(t)
	debounce := scheduler.Mode(action.ModeDebounce)
	p.add("doc", "", 0, debounce, high)
	p.addDue("n", 3)
	env.Advance(time.Second)
	testkit.Must(p.Schedule(p.ctx(), "doc", "", scheduler.After(0), debounce, low))(t)
	env.Advance(time.Second)
	var order startOrder
	p.handle(order.note, scheduler.Concurrency(1))
	env.Advance(time.Second)
	equal(t, "the order", order.String(), "nnnd")
}
