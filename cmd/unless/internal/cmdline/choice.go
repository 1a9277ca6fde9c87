package cmdline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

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

// AddChoice adds a flag that takes, and completes to, one of a few words.
func AddChoice[T ~string](cmd *cobra.Command, into *T, name, usage string, choices ...T) {
	flag := choiceFlag[T]{value: into}
	for _, choice := range choices {
		flag.choices = append(flag.choices, string(choice))
	}
	cmd.Flags().Var(flag, name, usage+": "+strings.Join(flag.choices, ", "))
	Complete(cmd, name, cobra.FixedCompletions(flag.choices, cobra.ShellCompDirectiveNoFileComp))
}

// choicesFlag takes several choices, with commas or by repeating the flag, and keeps each once, in the order of choices.
type choicesFlag[T ~string] struct {
	values  *[]T
	choices []T
}

func (f choicesFlag[T]) Type() string { return "choice" }

func (f choicesFlag[T]) addsUp() {}

func (f choicesFlag[T]) String() string { return strings.Join(Words(*f.values), ",") }

func (f choicesFlag[T]) Set(text string) error {
	given := slices.Clone(*f.values)
	for word := range strings.SplitSeq(text, ",") {
		if !slices.Contains(f.choices, T(word)) {
			return fmt.Errorf("must be one of %s", strings.Join(Words(f.choices), ", "))
		}
		given = append(given, T(word))
	}
	*f.values = slices.DeleteFunc(slices.Clone(f.choices), func(choice T) bool { return !slices.Contains(given, choice) })
	return nil
}

// AddChoices adds a flag that takes, and completes to, several of a few words.
func AddChoices[T ~string](cmd *cobra.Command, into *[]T, name, usage string, choices ...T) {
	cmd.Flags().Var(choicesFlag[T]{into, choices}, name,
		usage+", with commas between them: "+strings.Join(Words(choices), ", "))
	Complete(cmd, name, cobra.FixedCompletions(Words(choices), cobra.ShellCompDirectiveNoFileComp))
}

// Words returns choices as plain strings.
func Words[T ~string](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}
