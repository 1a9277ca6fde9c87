package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

const stepUsage = "a `step` of a sequence: a delay from the stamp or a time, and perhaps =PAYLOAD; give it for each step"

// readSteps fills in a sequence from the values of --step, and refuses the flags that give other fire times.
func (a *app) readSteps(cmd *cobra.Command, request *wire.ScheduleRequest, steps []string, when whenFlags) error {
	others := []string{"at", "after", "cron", "rrule", "every", "until", "count", "catch-up", "jitter"}
	if name := firstGiven(cmd, others...); name != "" {
		return exit.Usagef("--step gives the fire times, so it cannot go with --%s", name)
	}
	for i, text := range steps {
		fireTime, payload, hasPayload := strings.Cut(text, "=")
		step, err := readStepTime(fireTime, when.times)
		if err != nil {
			return err
		}
		if hasPayload && payload == "" {
			return exit.Usagef("step %d has no payload after its =", i+1)
		}
		if step.Payload, err = a.readJSON(cmd.Context(), payload, fmt.Sprint("the payload of step ", i+1)); err != nil {
			return err
		}
		request.Sequence = append(request.Sequence, step)
	}
	return nil
}

func readStepTime(text string, times cmdline.Times) (step wire.Step, err error) {
	var delay cmdline.Duration
	switch {
	case delay.Set(text) == nil:
		step.After = delay.Value
	case strings.ContainsAny(text, "-:"):
		step.At, err = times.Read("step", text)
	default:
		err = exit.Usagef("--step must begin with a delay such as 24h, or a time such as 2027-03-25T14:30:00Z, not %.40q", text)
	}
	return step, err
}

// printScheduled prints the outcome of a schedule, and each step if it is a sequence.
func (a *app) printScheduled(request wire.ScheduleRequest, result wire.ScheduleResult) {
	a.printOutcome(result.Outcome, request.Kind, request.Key, result.Action)
	for _, step := range result.Actions {
		if step.ID != result.Action.ID {
			a.Printf("then: %s", describe(step))
		}
	}
}
