package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const maxCellLength = 80

// printf writes a line of the result. All of it is escaped, so no caller can forget to.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, terminal.Text(fmt.Sprintf(format, args...)))
}

// notef writes a line that is no part of the result.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, terminal.Text(fmt.Sprintf(format, args...)))
}

func (a *app) printJSON(value any) error {
	text, err := toJSON(value)
	if err == nil {
		_, err = fmt.Fprintln(a.stdout, text)
	}
	return err
}

// toJSON gives one line, whatever white space the payloads have.
func toJSON(value any) (string, error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return terminal.JSON([]byte(strings.TrimSuffix(out.String(), "\n"))), err
}

// answer prints a command's result as JSON, or else with human, and turns its outcome into the exit code.
func (a *app) answer(result any, outcome action.Outcome, human func()) error {
	if !a.asJSON {
		human()
	} else if err := a.printJSON(result); err != nil {
		return err
	}
	if declined(outcome) {
		return errDeclined
	}
	return nil
}

// printOutcome prints what became of an action, or of a key if there is none.
func (a *app) printOutcome(outcome action.Outcome, kind, key string, about *wire.Action) {
	if about == nil {
		a.printf("%s: %s %s", outcome, kind, terminal.Word(key))
	} else {
		a.printf("%s: %s", outcome, describe(*about))
	}
}

func describe(about wire.Action) string {
	return fmt.Sprintf("%s %s is %s, due %s, id %s", about.Kind, terminal.Word(about.Key), about.State, describeDue(about), terminal.Word(about.ID))
}

func describeDue(about wire.Action) string {
	if distance := dueDistance(about); distance != "" {
		return instant(about.DueAt) + " (" + distance + ")"
	}
	return instant(about.DueAt)
}

// dueDistance is empty for a cancelled action, for which nothing happens at its fire time.
func dueDistance(about wire.Action) string {
	if about.State == action.StateCancelled {
		return ""
	}
	return relative(about.DueAt)
}

// recovered reports whether an attempt has succeeded since the action's last error.
func recovered(about wire.Action) bool {
	return about.State == action.StateCompleted || about.State == action.StateCompensated
}

// describeSnooze says how long an action has kept snoozing, and why.
func describeSnooze(since time.Time, cause string) string {
	text := "for " + roughly(max(0, time.Since(since)))
	if cause != "" {
		text += ": " + cause
	}
	return text
}

func instant(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// exactInstant keeps the fraction of a second, for a time that a skip must match.
func exactInstant(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// preciseInstant is for histories, in which a race is decided within a second.
func preciseInstant(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func relative(t time.Time) string {
	switch left := time.Until(t).Round(time.Second); {
	case left > 0:
		return "in " + roughly(left)
	case left < 0:
		return roughly(-left) + " ago"
	}
	return "now"
}

// roughly keeps the two largest units of a duration.
func roughly(d time.Duration) string {
	switch {
	case d >= 24*time.Hour:
		d = d.Round(time.Hour)
	case d >= time.Hour:
		d = d.Round(time.Minute)
	case d >= time.Second:
		d = d.Round(time.Second)
	default:
		d = d.Round(time.Millisecond)
	}
	return wire.Duration(d).String()
}

// size gives a number of bytes in the largest binary unit that fits.
func size(bytes int64) string {
	text := fmt.Sprintf("%d B", bytes)
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if one := int64(1) << (10 * (i + 1)); bytes >= one {
			text = fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// phrases makes a list of those that apply.
type phrases []string

func (p *phrases) add(applies bool, format string, args ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func (p *phrases) String() string { return strings.Join(*p, ", ") }

// tally counts outcomes.
type tally map[action.Outcome]int

func (t tally) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(t)) {
		parts = append(parts, fmt.Sprintf("%d %s", t[outcome], outcome))
	}
	return strings.Join(parts, ", ")
}

func (t tally) verdict() error {
	for outcome := range t {
		if declined(outcome) {
			return errDeclined
		}
	}
	return nil
}
