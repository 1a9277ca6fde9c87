package server

import (
	"fmt"
	"slices"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventrule"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// settings is the part of a [Config] that [Server.Reload] replaces. It does not change once it is in use.
type settings struct {
	guard    guard
	kinds    []string
	defaults map[string]command.Defaults
	rules    []eventrule.Rule
}

func newSettings(config Config, of *scheduler.Scheduler) (*settings, error) {
	for _, kind := range config.Kinds {
		if err := input.ValidateName("kind", kind); err != nil {
			return nil, err
		}
	}
	guard, err := newGuard(config)
	if err != nil {
		return nil, err
	}
	s := &settings{guard: guard, kinds: slices.Clone(config.Kinds), defaults: map[string]command.Defaults{}}
	for kind, options := range config.Defaults {
		s.defaults[kind], err = command.NewDefaults(kind, options, of.Now())
		if err != nil {
			return nil, fmt.Errorf("%w (in Defaults[%.64q])", err, kind)
		}
	}
	s.rules, err = eventrule.Of(config.Rules, of.Namespace())
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *settings) scheduleOf(r wire.ScheduleRequest) command.Command {
	return r.CommandWith(s.defaults[r.Kind])
}

// Reload replaces the server's Token, Tokens, AllowedHosts, Kinds, Defaults and Rules, and ignores the config's other
// fields. After an error, all stay as they were. It refuses to remove the last token, which would let everyone in.
//
// A token that is removed, or loses a role or a kind, has its event streams,
// exports and backups ended, and its waiting claims and heartbeats too.
func (s *Server) Reload(config Config) error {
	next, err := newSettings(config, s.scheduler)
	if err != nil {
		return err
	}
	s.reloading.Lock()
	defer s.reloading.Unlock()
	earlier := s.settings.Load().guard.credentials
	if earlier.askForToken() && !next.guard.credentials.askForToken() {
		return input.Refuse("tokens", "are all gone, which would let everyone in; keep one, or restart the server without any")
	}
	withdrawn := next.guard.credentials.succeed(earlier)
	s.settings.Store(next)
	engine.Of(s.scheduler).ServeDefaults(next.defaults)
	for _, c := range withdrawn {
		c.withdraw()
	}
	return nil
}
