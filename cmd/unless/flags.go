package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/moment"
	"github.com/unless/unless/internal/wire"
)

// durationFlag is a duration with the units d and w. Its value is nil until it is given.
type durationFlag struct{ value *wire.Duration }

func (f *durationFlag) Type() string { return "duration" }

func (f *durationFlag) Set(text string) error {
	duration, err := wire.ParseDuration(text)
	f.value = new(wire.Duration(duration))
	return err
}

func (f *durationFlag) String() string {
	if f.value == nil {
		return ""
	}
	return f.value.String()
}

func (f *durationFlag) orZero() time.Duration {
	if f.value == nil {
		return 0
	}
	return time.Duration(*f.value)
}

type choiceFlag[T ~string] struct {
	value   *T
	choices []string
}

func (f choiceFlag[T]) Type() string { return "choice" }

func (f choiceFlag[T]) String() string { return string(*f.value) }

func (f choiceFlag[T]) Set(text string) error {
	if !slices.Contains(f.choices, text) {
		return fmt.Errorf("must be one of %s", strings.Join(f.choices, ", "))
	}
	*f.value = T(text)
	return nil
}

// addChoice adds a flag that takes, and completes to, one of a few words.
func addChoice[T ~string](cmd *cobra.Command, into *T, name, usage string, choices ...T) {
	flag := choiceFlag[T]{value: into}
	for _, choice := range choices {
		flag.choices = append(flag.choices, string(choice))
	}
	cmd.Flags().Var(flag, name, usage+": "+strings.Join(flag.choices, ", "))
	completeFlag(cmd, name, cobra.FixedCompletions(flag.choices, cobra.ShellCompDirectiveNoFileComp))
}

// choicesFlag takes several choices, with commas or by repeating the flag, and keeps each once, in the order of choices.
type choicesFlag[T ~string] struct {
	values  *[]T
	choices []T
}

func (f choicesFlag[T]) Type() string { return "choice" }

func (f choicesFlag[T]) addsUp() {}

func (f choicesFlag[T]) String() string { return strings.Join(words(*f.values), ",") }

func (f choicesFlag[T]) Set(text string) error {
	given := slices.Clone(*f.values)
	for word := range strings.SplitSeq(text, ",") {
		if !slices.Contains(f.choices, T(word)) {
			return fmt.Errorf("must be one of %s", strings.Join(words(f.choices), ", "))
		}
		given = append(given, T(word))
	}
	*f.values = slices.DeleteFunc(slices.Clone(f.choices), func(choice T) bool { return !slices.Contains(given, choice) })
	return nil
}

func addChoices[T ~string](cmd *cobra.Command, into *[]T, name, usage string, choices ...T) {
	cmd.Flags().Var(choicesFlag[T]{into, choices}, name, usage+", with commas between them: "+strings.Join(words(choices), ", "))
	completeFlag(cmd, name, cobra.FixedCompletions(words(choices), cobra.ShellCompDirectiveNoFileComp))
}

func words[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}

// timeFlags says how a command reads the times that it is given.
type timeFlags struct{ moment.Reader }

func (f *timeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Func("tz", "the `zone` of times that name none, such as Europe/Berlin, UTC or Local", func(text string) (err error) {
		f.Zone, err = moment.ParseZone(text)
		return err
	})
	addChoice(cmd, &f.Order, "date-order", "how to read a date such as 03/04/2027", moment.DayFirst, moment.MonthFirst)
}

// read returns the zero time for a flag that was not given.
func (f *timeFlags) read(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	parsed, err := f.Parse(text)
	if err != nil {
		return parsed, usagef("--%s %w", name, err)
	}
	if parsed.Unix() < 0 {
		return parsed, usagef("--%s is before 1970", name)
	}
	return parsed, nil
}

// whenFlags is a fire time.
type whenFlags struct {
	timeFlags
	at    string
	after durationFlag
}

func (f *whenFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.at, "at", "", "the fire `time`, such as 2027-03-25T14:30:00Z")
	cmd.Flags().Var(&f.after, "after", "the fire time as a delay, such as 90s, 1h30m or 7d")
	f.timeFlags.addTo(cmd)
}

func (f *whenFlags) when() (at time.Time, after *wire.Duration, err error) {
	if (f.at == "") == (f.after.value == nil) {
		return at, nil, usagef("give one of --at and --after, such as --after 30m")
	}
	at, err = f.read("at", f.at)
	return at, f.after.value, err
}

// firstGiven returns the first of the named flags that is on the command line, or else nothing.
func firstGiven(cmd *cobra.Command, names ...string) string {
	if i := slices.IndexFunc(names, cmd.Flags().Changed); i >= 0 {
		return names[i]
	}
	return ""
}

// takes checks that a command has exactly the named arguments.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == len(names):
			return nil
		case len(names) == 0:
			return fmt.Errorf("%s takes no arguments", cmd.Name())
		}
		return fmt.Errorf("%s takes %s, but got %s", cmd.Name(), strings.Join(names, " and "), count(len(args), "argument"))
	}
}
