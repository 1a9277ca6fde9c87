package cli

import (
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// digestFlags are those of a schedule in the mode digest.
type digestFlags struct {
	item     string
	maxItems int
}

func (f *digestFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.item, "item", "", "with --mode digest, the `id` under which to add or replace the payload")
	cmd.Flags().IntVar(&f.maxItems, "max-items", 0, "with --mode digest, fire at once with this many items (default 100)")
}

func (f *digestFlags) read(cmd *cobra.Command, request *wire.ScheduleRequest) error {
	request.Item = f.item
	if cmd.Flags().Changed("max-items") {
		request.MaxItems = &f.maxItems
	}
	return checkItemFlag(cmd, f.item)
}

// checkItemFlag refuses an empty id, which would widen a cancel to the whole key.
func checkItemFlag(cmd *cobra.Command, item string) error {
	if cmd.Flags().Changed("item") && (item == "" || !utf8.ValidString(item)) {
		return exit.Usagef("--item is empty or not UTF-8")
	}
	return nil
}

// answerWithdrawal tells what a cancel did to one item.
func (a *app) answerWithdrawal(request wire.CancelRequest, result wire.CancelResult) error {
	item := terminal.Word(request.Item)
	err := a.Answer(result, result.Outcome, func() {
		a.Printf("%s: item %s of %s %s", result.Outcome, item, request.Kind, terminal.Word(request.Key))
		for _, answer := range result.Actions {
			digest := answer.Action
			a.Printf("digest: %s", describe(*digest))
			if answer.Outcome == action.TooLate && digest.State == action.StateWaiting {
				a.Notef("Its fire time has passed, but it has not started. To withdraw the item anyway, run: %s",
					a.Suggest("cancel --force --item "+item, request.Kind, request.Key))
			}
		}
		switch {
		case len(result.Spared) > 0:
			a.Notef("The item was scheduled after this cancel, so it stays. To withdraw it, leave out --issued-at.")
		case result.Outcome == action.Registered && !result.WillRun:
			a.Notef("No digest has that item, so check the kind, the key and the id. " +
				"The cancel is remembered, in case the item is still on its way.")
		}
		a.printWillRun(result)
	})
	if err == nil && (result.Outcome == action.Registered || result.WillRun) {
		return exit.ErrUnstopped
	}
	return err
}

func itemRows(shown wire.Action) [][]string {
	if len(shown.ItemIDs) == 0 {
		return nil
	}
	words := make([]string, len(shown.ItemIDs))
	for i, id := range shown.ItemIDs {
		words[i] = terminal.Word(id)
	}
	return [][]string{{"", "items", strings.Join(words, " ")}}
}
