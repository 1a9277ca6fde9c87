package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/cmdline"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

func (a *app) scheduleCommand() *cobra.Command {
	var (
		request                                          wire.ScheduleRequest
		when                                             whenFlags
		rule                                             ruleFlags
		window                                           windowFlags
		digest                                           digestFlags
		grace, startWithin, giveUpAfter, maxWait, jitter cmdline.Duration
		tags, steps                                      []string
		payload, issuedAt                                string
		count                                            int
	)
	cmd := &cobra.Command{
		Use: "schedule KIND KEY (--at TIME | --after DURATION | --step STEP... | " +
			"--cron RULE | --rrule TEXT | --every INTERVAL)",
		Short: "Schedule an action, or a series of them",
		Example: `  unless schedule expire res-42 --after 30m --payload '{"seats":2}'
  unless schedule remind visit-7 --at '2027-03-25 09:00' --tz Europe/Berlin --mode add
  unless schedule remind visit-8 --after 1d --tenant clinic-3 --tag patient:7
  unless schedule reindex doc-3 --after 10s --mode debounce --max-wait 1m
  unless schedule notify user-7 --after 10m --mode digest --item comment-3 --payload '"Hello"'
  unless schedule nudge cart-5 --step 1h --step 24h --step '72h={"discount":10}'
  unless schedule report clinic-7 --cron '0 2 * * *' --tz Europe/Berlin
  unless schedule pay staff --rrule @payroll.ics
  unless schedule bill user-9 --every 1mo --at 2027-01-31T09:00Z --count 12`,
		Args:              takes("KIND", "KEY"),
		ValidArgsFunction: a.completeKindAndKey,
		RunE: a.remote(func(cmd *cobra.Command, args []string) (err error) {
			request.Kind, request.Key = args[0], args[1]
			request.Grace, request.StartWithin = grace.Value, startWithin.Value
			request.GiveUpAfter, request.MaxWait, request.Jitter = giveUpAfter.Value, maxWait.Value, jitter.Value
			if slices.ContainsFunc(tags, func(tag string) bool { return tag == "" || !utf8.ValidString(tag) }) {
				return exit.Usagef("--tag is empty or not UTF-8")
			}
			request.Tags = action.NewTags(tags...)
			if rule.rrule == "@-" && payload == "@-" {
				return exit.Usagef("only one of --rrule and --payload can read standard input")
			}
			if err = a.readRRule(cmd.Context(), &rule); err != nil {
				return err
			}
			if cmd.Flags().Changed("count") {
				request.Count = &count
			}
			if len(steps) > 0 {
				err = a.readSteps(cmd, &request, steps, when)
			} else {
				err = readFireTimes(cmd, &request, when, rule)
			}
			if err != nil {
				return err
			}
			if err = window.read(&request, when.times.Zone); err != nil {
				return err
			}
			if err = digest.read(cmd, &request); err != nil {
				return err
			}
			if request.IssuedAt, err = when.times.Read("issued-at", issuedAt); err != nil {
				return err
			}
			if request.Payload, err = a.readPayload(cmd.Context(), payload); err != nil {
				return err
			}
			if rule.given() {
				return a.declare(cmd.Context(), request)
			}
			return a.schedule(cmd, request)
		}),
	}
	when.addTo(cmd)
	rule.addTo(cmd)
	window.addTo(cmd)
	digest.addTo(cmd)
	flags := cmd.Flags()
	flags.Lookup("at").Usage += "; a series has none earlier, and --every counts from it"
	flags.StringVar(&payload, "payload", "", "the payload: `JSON`, @FILE, or @- for standard input")
	flags.StringVar(&request.Tenant, "tenant", "",
		"the customer for whom it is; the command is refused if the key belongs to another")
	flags.StringArrayVar(&tags, "tag", nil,
		"a `tag` to list, cancel or erase it by, such as patient:7; may be given up to 8 times")
	flags.StringArrayVar(&steps, "step", nil, stepUsage)
	flags.StringVar(&request.ID, "id", "", "the action's id, which makes a repeat harmless")
	flags.StringVar(&issuedAt, "issued-at", "", "the `time` at which the user gave the command (default now)")
	flags.Var(&grace, "grace", "how long to hold the start back, for cancels that travel slowly")
	flags.Var(&startWithin, "start-within",
		"give the action up as missed if it cannot start this soon after its fire time")
	flags.Var(&giveUpAfter, "give-up-after", "start no attempt later than this after the fire time, retries included")
	flags.Var(&maxWait, "max-wait", "with --mode debounce or digest, fire at most this long after the first trigger")
	flags.IntVar(&count, "count", 0, "end a series after this many occurrences")
	flags.Var(&jitter, "jitter", "hold each start of a series back by up to this long")
	cmdline.AddChoice(cmd, &request.CatchUp, "catch-up",
		"which occurrences run when several are overdue (default all)", action.CatchUpLatest, action.CatchUpAll)
	addPriorityFlag(cmd, &request.Priority)
	cmdline.AddChoice(cmd, &request.Mode, "mode",
		"what to do about the key's other actions (default the kind's, or replace)",
		action.ModeReplace, action.ModeAdd, action.ModeKeep, action.ModeDebounce, action.ModeDigest)
	return cmd
}

// readFireTimes fills in one fire time or a rule, and refuses the flags that belong to the other.
func readFireTimes(cmd *cobra.Command, request *wire.ScheduleRequest, when whenFlags, flags ruleFlags) (err error) {
	if !flags.given() {
		if name := firstGiven(cmd, "until", "count", "catch-up", "jitter"); name != "" {
			return exit.Usagef("--%s is for a series, so it needs --cron, --rrule or --every", name)
		}
		request.At, request.After, err = when.when()
		return err
	}
	if name := firstGiven(cmd, "after", "id", "mode", "max-wait", "item", "max-items", "window", "window-tz"); name != "" {
		return exit.Usagef("--%s is for a single action, so it cannot go with --cron, --rrule or --every", name)
	}
	rule, err := flags.read(when.times, when.at)
	request.Cron, request.Every, request.TimeZone = rule.Cron, rule.Every, rule.TimeZone
	request.RRule, request.At, request.Until = rule.RRule, rule.At, rule.Until
	return err
}

func (a *app) declare(ctx context.Context, request wire.ScheduleRequest) error {
	result, err := client.Post[wire.ScheduleResult](ctx, a.client, "v1/schedule", request)
	if err != nil {
		return a.aboutKey(err, request.Kind, request.Key)
	}
	return a.Answer(result, result.Outcome, func() {
		a.printSeriesOutcome(result.Outcome, request.Kind, request.Key, result.Series)
		a.printOthers(request, result)
		switch {
		case result.Outcome == action.Stale:
			a.Notef("Nothing was scheduled: the rule has no occurrence left, " +
				"or the stamp is older than what the key remembers.")
		case result.Outcome == action.Cancelled && result.Series != nil && result.Series.Sealed:
			a.Notef("It will not run: the series is sealed. An erase lifts the seal, "+
				"and removes the key's history. For that, run: %s",
				a.Suggest(withTenant("erase", request.Tenant), request.Kind, request.Key))
		case result.Outcome == action.Cancelled:
			a.Notef("It will not run: a cancel or a later series overtook it. To see which, run: %s",
				a.Suggest("show", request.Kind, request.Key))
		}
		a.noteNext(result.Next)
	})
}

func (a *app) schedule(cmd *cobra.Command, request wire.ScheduleRequest) error {
	// An id made here is known even if the answer is lost. A stamp makes a repeat harmless without one.
	if request.ID == "" && request.IssuedAt.IsZero() {
		id, err := uuid.NewV7()
		if err != nil {
			return err
		}
		request.ID = id.String()
	}
	result, err := client.Post[wire.ScheduleResult](cmd.Context(), a.client, "v1/schedule", request)
	switch {
	case errors.Is(err, client.ErrNoAnswer) && request.ID != "":
		return exit.WithHint(err, "It may have been scheduled. It is safe to repeat the command with --id %s.",
			terminal.Word(request.ID))
	case err != nil:
		return a.aboutKey(err, request.Kind, request.Key)
	}
	return a.Answer(result, result.Outcome, func() {
		a.printScheduled(request, result)
		a.printOthers(request, result)
		switch result.Outcome {
		case action.Stale:
			a.Notef("Nothing was scheduled: the stamp is older than what the key remembers. To schedule anyway, " +
				"leave out --issued-at.")
		case action.Cancelled:
			a.Notef("It will not run: a cancel or a later schedule overtook it. To see which, run: %s",
				a.Suggest("show", request.Kind, request.Key))
		case action.Scheduled:
			if result.Action != nil && result.Action.Window != "" && !result.Action.AskedAt.IsZero() {
				a.Notef("The fire time was outside the window, and has moved to its next opening.")
			} else if isPast(request.At) && result.Next == nil {
				a.Notef("Warning: %s is in the past, so the action fires at once.", phrase.Instant(request.At))
			}
		}
		a.noteNext(result.Next)
	})
}

func (a *app) readPayload(ctx context.Context, flag string) (json.RawMessage, error) {
	return a.readJSON(ctx, flag, "--payload")
}

// readJSON reads a payload from a flag's value, which is JSON or names a file. An error calls it what.
func (a *app) readJSON(ctx context.Context, flag, what string) (json.RawMessage, error) {
	if flag == "" {
		return nil, nil
	}
	data := []byte(flag)
	if path, isFile := strings.CutPrefix(flag, "@"); isFile {
		file, err := a.Open(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("read the payload: %w", err)
		}
		defer file.Close()
		if data, err = io.ReadAll(io.LimitReader(file, wire.MaxBodyBytes+1)); err != nil {
			return nil, fmt.Errorf("read the payload: %w", err)
		}
		if len(data) > wire.MaxBodyBytes {
			return nil, errors.New("the payload is too large; the limit is 256 KiB")
		}
		// Windows editors write a byte order mark.
		data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	}
	var payload json.RawMessage
	if err := json.Unmarshal(data, &payload); err != nil {
		return nil, exit.Usagef(`%s is not JSON: %w; put it in single quotes, as in --payload '{"seats":2}'`, what, err)
	}
	return payload, nil
}
