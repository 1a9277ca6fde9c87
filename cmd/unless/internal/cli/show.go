package cli

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const maxShownPayload = 2000

func (a *app) showCommand() *cobra.Command {
	var raw bool
	cmd := &cobra.Command{
		Use:               "show KIND KEY",
		Short:             "Show a key's series, actions and history",
		Example:           "  unless show expire res-42",
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) error {
			if raw {
				return a.showRaw(cmd.Context(), args[0], args[1])
			}
			return a.show(cmd.Context(), args[0], args[1])
		}),
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "print the key's stored records as JSON, one to a line")
	return cmd
}

func (a *app) show(ctx context.Context, kind, key string) error {
	timeline, err := a.getTimeline(ctx, kind, key)
	if err != nil {
		return err
	}
	// A key may begin or end with a space, so the key as typed comes first.
	if trimmed := strings.TrimSpace(key); isBlank(timeline) && trimmed != key && trimmed != "" {
		if timeline, err = a.getTimeline(ctx, kind, trimmed); err != nil {
			return err
		}
		if !isBlank(timeline) {
			a.Notef("Nothing is on record for %s, so this is the key without the white space around it.",
				terminal.Word(key))
			key = trimmed
		}
	}
	if isBlank(timeline) {
		return a.Answer(timeline, action.NotFound, func() {
			a.printOutcome(action.NotFound, kind, key, nil)
			a.Notef("Nothing is on record, or its retention has ended. For the kind's keys, run: %s",
				a.Suggest("list", kind))
		})
	}
	return a.Answer(timeline, "", func() {
		a.printTimeline(kind, key, timeline)
		mayRun := func(shown wire.Action) bool { return shown.State.Live() || shown.State.Parked() }
		if slices.ContainsFunc(timeline.Actions, mayRun) {
			a.noteKind(kind, timeline.Handled, timeline.Paused)
		}
	})
}

func (a *app) showRaw(ctx context.Context, kind, key string) error {
	query := client.Query("kind", kind, "key", key, "raw", "true")
	timeline, err := client.Get[wire.Timeline](ctx, a.client, "v1/timeline", query)
	if err != nil {
		return err
	}
	if len(timeline.Records) == 0 {
		return a.Answer(timeline, action.NotFound, func() { a.printOutcome(action.NotFound, kind, key, nil) })
	}
	for _, record := range timeline.Records {
		if err := a.PrintJSON(record); err != nil {
			return err
		}
	}
	return nil
}

func isBlank(timeline wire.Timeline) bool {
	return len(timeline.Actions)+len(timeline.Events)+len(timeline.Skips) == 0 && timeline.Series == nil
}

func (a *app) printTimeline(kind, key string, timeline wire.Timeline) {
	a.Printf("%s %s", kind, terminal.Word(key))
	a.printSeries(timeline.Series)
	a.printComing(timeline)
	// Ids are long, so the history calls actions by number.
	numbers := map[string]string{"": ""}
	due := map[string]time.Time{}
	for i, shown := range timeline.Actions {
		numbers[shown.ID], due[shown.ID] = "#"+strconv.Itoa(i+1), shown.DueAt
		a.Printf("")
		a.Printf("%s %s, due %s", numbers[shown.ID], stateCell(shown), describeDue(shown))
		terminal.Table(a.Stdout, details(shown))
	}
	var rows [][]string
	for _, event := range timeline.Events {
		number, remembered := numbers[event.ActionID]
		if !remembered {
			number = event.ActionID
		}
		explanation := explain(event, due[event.ActionID])
		rows = append(rows, []string{"", phrase.PreciseInstant(event.At), number, string(event.Type), explanation})
	}
	a.Printf("")
	a.Printf("History")
	terminal.Table(a.Stdout, rows)
}

func (a *app) printSeries(series *wire.Series) {
	if series != nil {
		rows := [][]string{{"", "rule", describeRule(series.Recurrence)}}
		if bounds := describeBounds(series.Recurrence); bounds != "" {
			rows = append(rows, []string{"", "options", bounds})
		}
		if !series.LastDueAt.IsZero() {
			rows = append(rows, []string{"", "count ends", phrase.Instant(series.LastDueAt)})
		}
		rows = slices.Concat(rows, labelRows(series.Tenant, series.Tags), priorityRows(series.Priority),
			jsonRows("payload", series.Payload, series.Encrypted))
		a.Printf("")
		a.Printf("Series %s", describeProgress(*series))
		terminal.Table(a.Stdout, rows)
	}
}

func details(shown wire.Action) [][]string {
	var rows [][]string
	if shown.Why != nil {
		rows = append(rows, []string{"", "why", shown.Why.Text})
	}
	rows = append(rows,
		[]string{"", "id", shown.ID},
		[]string{"", "version", strconv.FormatInt(shown.Version, 10)},
		[]string{"", "business key", shown.BusinessKey},
	)
	rows = append(rows, itemRows(shown)...)
	rows = append(rows, labelRows(shown.Tenant, shown.Tags)...)
	rows = append(rows, windowRows(shown)...)
	rows = append(rows, priorityRows(shown.Priority)...)
	if !shown.NextAt.IsZero() && shown.State.Live() {
		rows = append(rows, []string{"", "next attempt", describeTime(shown.NextAt)})
	}
	if !shown.PausedUntil.IsZero() {
		rows = append(rows, []string{"", "paused until", describeTime(shown.PausedUntil)})
	}
	if !shown.SnoozedSince.IsZero() {
		rows = append(rows, []string{"", "snoozed since", describeTime(shown.SnoozedSince)})
	}
	if shown.SnoozeCause != "" {
		rows = append(rows, []string{"", "snooze cause", shown.SnoozeCause})
	}
	if shown.LastError != "" && recovered(shown) {
		rows = append(rows, []string{"", "recovered from", shown.LastError})
	} else if shown.LastError != "" {
		rows = append(rows, []string{"", "last error", shown.LastError})
	}
	rows = append(rows, jsonRows("payload", shown.Payload, shown.Encrypted)...)
	return append(rows, jsonRows("output", shown.Output, shown.OutputEncrypted)...)
}

func describeTime(t time.Time) string { return phrase.Instant(t) + " (" + phrase.Relative(t) + ")" }

func labelRows(tenant string, tags action.Tags) (rows [][]string) {
	if tenant != "" {
		rows = append(rows, []string{"", "tenant", terminal.Word(tenant)})
	}
	if text := describeTags(tags); text != "" {
		rows = append(rows, []string{"", "tags", text})
	}
	return rows
}

// describeTags quotes each tag as a shell would need it, since a tag may hold spaces.
func describeTags(tags action.Tags) string {
	list := tags.List()
	for i, tag := range list {
		list[i] = terminal.Word(tag)
	}
	return strings.Join(list, " ")
}

func jsonRows(name string, value json.RawMessage, encrypted bool) [][]string {
	switch {
	case encrypted:
		return [][]string{{"", name, "encrypted"}}
	case len(value) > 0:
		return [][]string{{"", name, terminal.Shorten(terminal.CompactJSON(value), maxShownPayload)}}
	}
	return nil
}

// stampMatters reports whether an event cannot be understood without the stamp of its command. A cancel that changed
// nothing is judged by its stamp alone, and so is one that arrives after the fire time, however small the gap.
func stampMatters(event wire.Event, dueAt time.Time) bool {
	return event.Type == action.CancelRecorded || event.At.Sub(event.IssuedAt).Abs() >= time.Second ||
		beatFireTime(event, dueAt)
}

func beatFireTime(event wire.Event, dueAt time.Time) bool {
	byCancel := event.Type == action.TaskCancelled || event.Type == action.TaskStopRequested ||
		event.Type == action.CompensationRequested
	return byCancel && !event.IssuedAt.IsZero() && event.IssuedAt.Before(dueAt) && !event.At.Before(dueAt)
}

// explain says in words what an event has beyond its type. The action's fire time is zero if it is not known.
func explain(event wire.Event, dueAt time.Time) string {
	var parts phrase.List
	add := parts.Add
	if rule := event.Recurrence; rule != nil {
		add(true, "%s", describeRule(*rule))
		add(describeBounds(*rule) != "", "%s", describeBounds(*rule))
	}
	add(event.Outcome != "", "answered %s", event.Outcome)
	add(!event.DueAt.IsZero(), "due %s", phrase.PreciseInstant(event.DueAt))
	add(event.For != 0, "pause for %s", event.For)
	add(event.For == 0 && event.Type == action.PauseRecorded, "resume")
	add(!event.PausedUntil.IsZero(), "paused until %s", phrase.PreciseInstant(event.PausedUntil))
	add(event.Through.After(event.DueAt), "through %s", phrase.PreciseInstant(event.Through))
	isWithdrawal := event.Type == action.TaskUpdated && (event.Item != "" || event.Count > 0)
	add(event.Count > 0 && !isWithdrawal, "%s", phrase.Count(event.Count, "occurrence"))
	add(event.Count > 0 && isWithdrawal, "%s", phrase.Count(event.Count, "item"))
	add(event.Item != "", "item %s", terminal.Word(event.Item))
	add(isWithdrawal, "withdrawn")
	add(event.MaxItems != 0, "at most %s", phrase.Count(event.MaxItems, "item"))
	add(event.Count == 0 && event.Type == action.OccurrencesLeftOut, "over 1000 occurrences")
	add(event.Mode != "" && event.Mode != action.ModeReplace, "mode %s", event.Mode)
	add(event.Tenant != "", "tenant %s", terminal.Word(event.Tenant))
	add(event.Tags != action.Tags{}, "tags %s", describeTags(event.Tags))
	add(event.Priority != action.PriorityNormal, "priority %s", event.Priority)
	add(event.Grace != 0, "grace %s", event.Grace)
	add(event.StartWithin != 0, "start within %s", event.StartWithin)
	add(event.GiveUpAfter != 0, "give up after %s", event.GiveUpAfter)
	add(event.MaxWait != 0, "max wait %s", event.MaxWait)
	add(event.Window != "", "window '%s' in %s", event.Window, event.WindowZone)
	add(!event.AskedAt.IsZero(), "moved from %s", phrase.PreciseInstant(event.AskedAt))
	add(!event.IssuedAt.IsZero() && stampMatters(event, dueAt), "issued %s", phrase.PreciseInstant(event.IssuedAt))
	add(beatFireTime(event, dueAt), "before the fire time")
	add(event.Attempt != 0, "attempt %d", event.Attempt)
	add(event.Force, "forced")
	add(event.Seal, "sealed")
	add(event.Undo, "with undo")
	add(event.Type == action.TaskScheduled && event.SeriesID != "", "of the series")
	add(event.Step != 0, "step %d of %d", event.Step, event.Steps)
	add(!event.NextAt.IsZero(), "next attempt %s", phrase.PreciseInstant(event.NextAt))
	add(event.Reason != "" && event.Reason != "error", "reason: %s", event.Reason)
	add(event.Error != "" && event.Reason == "snooze", "cause: %s", event.Error)
	add(event.Error != "" && event.Reason != "snooze", "error: %s", event.Error)
	return parts.String()
}
