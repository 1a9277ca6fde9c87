package config

import (
	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

// Defaults returns, by kind, the options of a schedule that leaves them out.
func (c *Config) Defaults() map[string][]scheduler.KindOption {
	all := map[string][]scheduler.KindOption{}
	for name, k := range c.kinds {
		all[name] = k.defaults
	}
	return all
}

// defaults leaves the checks that concern several settings to [scheduler.Define].
func (t *table) defaults(s kindSettings) []scheduler.KindOption {
	switch s.Mode {
	case action.ModeReplace, action.ModeAdd, action.ModeKeep, action.ModeDebounce, action.ModeDigest:
	default:
		if t.has("mode") {
			t.blameValue("mode", `"replace", "add", "keep", "debounce" or "digest"`)
		}
	}
	var priority action.Priority
	if t.has("priority") && priority.UnmarshalText([]byte(s.Priority)) != nil {
		t.blameValue("priority", `"high", "normal" or "low"`)
	}
	if t.has("max_items") && s.MaxItems == 0 {
		t.blameValue("max_items", "a number from 1 to 256")
	}
	return []scheduler.KindOption{
		scheduler.Mode(s.Mode),
		scheduler.Priority(priority),
		scheduler.Grace(t.duration("grace", s.Grace)),
		scheduler.StartWithin(t.duration("start_within", s.StartWithin)),
		scheduler.GiveUpAfter(t.duration("give_up_after", s.GiveUpAfter)),
		scheduler.MaxWait(t.duration("max_wait", s.MaxWait)),
		scheduler.MaxItems(s.MaxItems),
		scheduler.Window(s.Window),
		scheduler.WindowZone(s.WindowZone),
	}
}

// defaults returns the settings that are about schedules, and not about deliveries.
func (s kindSettings) defaults() kindSettings {
	return kindSettings{
		Mode: s.Mode, Grace: s.Grace, StartWithin: s.StartWithin, GiveUpAfter: s.GiveUpAfter, MaxWait: s.MaxWait,
		Priority: s.Priority, MaxItems: s.MaxItems,
		Window: s.Window, WindowZone: s.WindowZone,
	}
}

func (s kindSettings) withoutDefaults() kindSettings {
	s.Mode, s.Grace, s.StartWithin, s.GiveUpAfter, s.MaxWait = "", "", "", "", ""
	s.Window, s.WindowZone = "", ""
	s.Priority, s.MaxItems = "", 0
	return s
}

// isHandledElsewhere reports whether the kind has only defaults and rules, which leaves its actions to another process.
func (k *kind) isHandledElsewhere() bool {
	isEmpty := k.settings == kindSettings{} && len(k.rules) == 0
	return k.url == "" && !k.pull && !isEmpty && k.settings == k.settings.defaults()
}
