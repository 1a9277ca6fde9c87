package eventrule

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/source"
)

// Rule gives a command on a kind for each event that it matches.
type Rule struct {
	Kind string
	// Source limits the rule to one source. Empty means every source, and posted events.
	Source string
	// Event is a pattern for the event's Type, with NATS wildcards.
	Event string
	// Namespace is that of the scheduler on which a Go program defined the kind. It may be empty.
	Namespace string
	// Make returns a schedule, a cancel or a cancel-all, whose IssuedAt is zero unless the rule gives a stamp.
	// Its error must not quote the event's data.
	Make func(Event) (c command.Command, applies bool, err error)
}

// Check refuses a rule that could never be used.
func (r Rule) Check() error {
	if r.Make == nil {
		return input.Refuse("rule", "has no function")
	}
	return cmp.Or(input.ValidateName("kind", r.Kind), checkPattern(r.Event))
}

// CheckMode refuses a mode that is not safe for events. [Apply] does so too, but a rule's maker can tell sooner.
func CheckMode(mode action.Mode) error {
	if mode != action.ModeKeep {
		return nil
	}
	return input.Refuse("mode", "keep is not safe for events, since one that comes twice could schedule what it did "+
		"not the first time; use debounce, with a max_wait that equals the delay")
}

func (r Rule) reads(sourceName string) bool { return r.Source == "" || r.Source == sourceName }

// Apply returns what the rules make of an event from a source, in the order of the rules.
func Apply(rules []Rule, sourceName string, e Event) source.Event {
	made := source.Event{Type: e.Type, ID: e.ID}
	for i, rule := range rules {
		if !rule.reads(sourceName) || !Matches(rule.Event, e.Type) {
			continue
		}
		c, applies, err := rule.call(e)
		if err == nil && applies {
			err = rule.complete(&c, e, rules[:i])
		}
		switch {
		case err != nil:
			made.Unusable = append(made.Unusable, source.Unusable{Kind: rule.Kind, Cause: err})
		case applies:
			made.Commands = append(made.Commands, c)
		}
	}
	return made
}

func (r Rule) call(e Event) (c command.Command, applies bool, err error) {
	defer func() {
		switch panicked := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("the rule's function panicked: %w", panicked)
		default:
			// Any other value may quote the data.
			err = errors.New("the rule's function panicked")
		}
	}()
	return r.Make(e)
}

// complete settles all that would otherwise depend on when the command is given, and checks it.
func (r Rule) complete(c *command.Command, e Event, earlier []Rule) error {
	c.Kind = r.Kind
	c.TraceParent, c.TraceState = e.trace()
	if !c.Stamped && c.IssuedAt.IsZero() {
		c.IssuedAt = e.Stamp()
		// A second copy is stored at another time, so its stamp cannot show that it is a repeat.
		onlyIDShowsRepeat := e.CloudEvent && e.Time.IsZero()
		if onlyIDShowsRepeat && c.Operation == command.Schedule && !c.Repeats() && !c.HasID && c.ID == "" {
			c.ID, c.HasID = r.actionID(e, earlier), true
		}
	}
	c.Stamped = true
	// A stamp that is ahead of the clock may yet be accepted, so it is not held against the event here.
	now := slices.MaxFunc([]time.Time{e.StoredAt, c.IssuedAt}, time.Time.Compare)
	_, err := new(*c).Check(now)
	return cmp.Or(CheckMode(c.Mode), err)
}

// actionID is the same for every copy of an event, from whichever source. A rule is told from the kind's others by its
// pattern, and by its place among those with that pattern, so that a change to unrelated rules changes no id.
func (r Rule) actionID(e Event, earlier []Rule) string {
	place := 0
	for _, other := range earlier {
		if other.Kind == r.Kind && other.Event == r.Event {
			place++
		}
	}
	name := fmt.Appendf(nil, "%q %q %q %q %q %d", e.Source, e.ID, e.Type, r.Kind, r.Event, place)
	const customVersion = 8
	return uuid.NewHash(sha256.New(), uuid.Nil, name, customVersion).String()
}
