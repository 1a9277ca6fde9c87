package action

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestEveryPairOfStateAndEvent(t *testing.T) {
	want := map[EventType]string{
		TaskScheduled:         ">waiting",
		TaskRescheduled:       "waiting>waiting",
		TaskDebounced:         "waiting>waiting",
		TaskUpdated:           "waiting>waiting",
		TaskExpedited:         "retrying>retrying compensating>compensating",
		TaskPostponed:         "waiting>waiting retrying>retrying",
		TaskCancelled:         "waiting>cancelled",
		TaskMissed:            "waiting>missed",
		TaskStarted:           "waiting>started retrying>started",
		TaskProgressed:        "started>started compensating>compensating",
		TaskCompleted:         "started>completed",
		TaskDeferred:          "started>retrying",
		TaskFailed:            "started>failed",
		TaskRetried:           "failed>retrying",
		TaskStopRequested:     "started>started",
		TaskAborted:           "started>aborted retrying>aborted failed>aborted compensation_failed>aborted",
		CompensationRequested: "retrying>compensating failed>compensating completed>compensating aborted>compensating",
		CompensationStarted:   "compensating>compensating",
		CompensationDeferred:  "compensating>compensating",
		CompensationCompleted: "compensating>compensated",
		CompensationFailed:    "compensating>compensation_failed",
		CompensationRetried:   "compensation_failed>compensating",
		"Unknown":             "",
	}
	for event, want := range want {
		var allowed []string
		for _, from := range append(States(), unborn) {
			if to, ok := from.Next(event); ok {
				allowed = append(allowed, fmt.Sprintf("%s>%s", from, to))
			}
		}
		if got := strings.Join(allowed, " "); got != want {
			t.Errorf("%s moves %q, want %q", event, got, want)
		}
	}
	for _, row := range transitionTable() {
		if _, listed := want[EventType(row.Name)]; !listed {
			t.Errorf("%s is not tested", row.Name)
		}
	}
}

func TestEachStateIsLiveOrParkedOrSettled(t *testing.T) {
	for want, is := range map[string]func(State) bool{
		"[waiting started retrying compensating]":          State.Live,
		"[failed compensation_failed]":                     State.Parked,
		"[completed cancelled missed aborted compensated]": State.Settled,
	} {
		if got := fmt.Sprint(slices.DeleteFunc(States(), func(s State) bool { return !is(s) })); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// diagram draws the machine in Mermaid, with one arrow for all the events between two states.
func diagram() string {
	drawing := "```mermaid\nstateDiagram-v2\n"
	for _, from := range append([]State{unborn}, States()...) {
		for _, to := range States() {
			var events []string
			for _, row := range transitionTable() {
				if moves()[move{from, EventType(row.Name)}] == to && !slices.Contains(events, row.Name) {
					events = append(events, row.Name)
				}
			}
			if len(events) > 0 {
				drawing += fmt.Sprintf("    %s --> %s: %s\n", cmp.Or(from, "[*]"), to, strings.Join(events, ", "))
			}
		}
	}
	return drawing + "```\n"
}

func TestTheManualDrawsTheStateMachine(t *testing.T) {
	page, err := os.ReadFile("../docs/cancelling.md")
	if err != nil {
		t.Fatal(err)
	}
	if want := diagram(); !strings.Contains(strings.ReplaceAll(string(page), "\r\n", "\n"), want) {
		t.Fatalf("docs/cancelling.md must have this diagram:\n%s", want)
	}
}
