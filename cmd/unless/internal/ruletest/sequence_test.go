package ruletest

import (
	"strings"
	"testing"
)

func TestARuleGivesASequence(t *testing.T) {
	withSteps := func(steps string) string { return strings.Replace(rules, `after = "30m"`, "sequence = "+steps, 1) }
	event := `{"subject": "order.placed", "time": "2030-01-02T10:00:00Z", "data": {"order": 7, "due": "2030-01-03T00:00:00Z"}}`

	got, err := run(t, withSteps(`[{ after = "1h" }, { at = "{data.due}", payload = { last = "{data.order}" } }]`), event, Flags{}, false)
	const want = `sequence [{"at":"2030-01-02T11:00:00Z"},{"at":"2030-01-03T00:00:00Z","payload":{"last":7}}]`
	if err != nil || !strings.Contains(got, want) {
		t.Errorf("got %v and\n%s", err, got)
	}

	got, _ = run(t, withSteps(`[{ after = "2d" }, { at = "{data.due}" }]`), event, Flags{}, false)
	if !strings.Contains(got, "set aside for close: sequence: data.due must give fire times that rise") {
		t.Errorf("steps out of order gave\n%s", got)
	}

	for steps, want := range map[string]string{
		`["1h"]`:                               "must be a list of steps",
		`[]`:                                   "1 to 64 steps",
		`[{ after = "1h", key = "a" }]`:        `step 1: "key" is unknown`,
		`[{ payload = 1 }]`:                    "step 1: it needs one of at and after",
		`[{ after = "1h" }, { after = "x" }]`:  "step 2: after must be a duration",
		`[{ after = "2h" }, { after = "1h" }]`: "step 2 no later than step 1",
	} {
		if _, err := run(t, withSteps(steps), event, Flags{}, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", steps, err, want)
		}
	}
}
