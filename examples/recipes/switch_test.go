package recipes

import (
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

func TestDeadMansSwitch(t *testing.T) {
	ctx, env, alarms := start(t)
	s, raiseAlarm := env.Scheduler(), alarms.handle

	silent := must(scheduler.Define[string](s, "silent", scheduler.Mode(action.ModeDebounce)))
	check(silent.Handle(raiseAlarm))
	heartbeat := func(device string) {
		must(silent.Schedule(ctx, device, device, scheduler.After(5*time.Minute)))
	}

	for range 12 {
		heartbeat("pump")
		// In contrast, MaxWait sets the switch off while the heartbeats still come.
		must(silent.Schedule(ctx, "capped", "capped", scheduler.After(5*time.Minute), scheduler.MaxWait(10*time.Minute)))
		env.Advance(time.Minute)
	}
	alarms.expect(t, "capped")
	must(silent.Cancel(ctx, "capped"))
	env.Advance(time.Hour)
	alarms.expect(t, "pump")
	heartbeat("pump")
	env.Advance(time.Hour)
	alarms.expect(t, "pump")
}
