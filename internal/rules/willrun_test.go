package rules_test

import "testing"

func TestACancelSaysWhetherItWillRun(t *testing.T) {
	t.Parallel()
	const (
		waiting = "at 5s; schedule a due=10s"
		started = waiting + "; at 20s; start"
		done    = started + "; finish success"
		digest  = "at 5s; schedule a due=10s mode=digest item=x; schedule b due=10s mode=digest item=y"
		sent    = digest + "; at 20s; start; finish success"
		series  = "at 5s; series every=1m"
	)
	for _, row := range []struct {
		name, setUp, cancel, outcome string
		want                         bool
	}{
		{"in time", waiting, "cancel", "cancelled", false},
		{"repeated", waiting + "; cancel", "cancel", "cancelled", false},
		{"nothing there", "", "cancel", "registered", false},
		{"missed", waiting + " within=1s; at 20s", "cancel", "cancelled", false},
		{"overdue", waiting + "; at 20s", "cancel", "too_late", true},
		{"overdue, forced", waiting + "; at 20s", "cancel force", "cancelled", false},
		{"stopped", started, "cancel force", "stopping", true},
		{"undone", started + " undoable", "cancel stamp=9s", "compensating", true},
		{"done", done, "cancel", "too_late", true},
		{"a key that is used again", done + "; schedule b due=1m", "cancel", "cancelled", false},
		{"spared", waiting, "cancel stamp=4s", "registered", true},
		{"spared and running", started, "cancel stamp=4s", "registered", true},
		{"spared and done", done, "cancel stamp=4s", "registered", true},
		{"spared and cancelled", waiting + "; cancel", "cancel stamp=4s", "registered", false},
		{"one of two spared", waiting + "; at 7s; schedule b due=1m mode=add", "cancel stamp=6s", "cancelled", true},
		{"sealed", waiting, "cancel stamp=4s seal", "cancelled", false},
		{"another id waits", waiting + "; schedule b due=1m mode=add", "cancel a", "cancelled", false},
		{"another tenant's past", waiting + " tenant=t; at 20s; start; finish success", "cancel tenant=u", "registered", false},
		{"other items stay", digest, "cancel item=x", "cancelled", false},
		{"unknown item", digest, "cancel item=z", "registered", false},
		{"item spared", digest, "cancel item=x stamp=4s", "registered", true},
		{"item sent", sent, "cancel item=x", "too_late", true},
		{"item spared and sent", sent, "cancel item=x stamp=4s", "registered", true},
		{"series ended", series, "cancel", "cancelled", false},
		{"paused series ended", series + "; pause", "cancel", "cancelled", false},
		{"paused series spared", series + "; pause", "cancel stamp=4s", "registered", true},
	} {
		t.Run(row.name, func(t *testing.T) {
			t.Parallel()
			got := newWorld(t).run(row.setUp).run(row.cancel).last
			if string(got.Outcome) != row.outcome || got.WillRun != row.want {
				t.Errorf("got %s and WillRun %t, want %s and %t", got.Outcome, got.WillRun, row.outcome, row.want)
			}
		})
	}
}
