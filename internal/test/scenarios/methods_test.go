package scenarios

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// give calls the step's method, and returns the answer with the HTTP API's names.
func (r *run) give(ctx context.Context, s step) (any, error) {
	k, o := r.kind, s.Options
	switch s.Do {
	case "advance":
		return r.advance(time.Duration(o.By)), nil
	case "schedule":
		got, err := k.Schedule(ctx, s.Key, s.Payload, o.when(), as[scheduler.ScheduleOption](o)...)
		return showSchedule(got), err
	case "schedule_many":
		got, err := k.ScheduleMany(ctx, each(s.Items, step.item))
		if len(got) > 0 {
			err = nil // It sums up the items' own errors.
		}
		return each(got, showItem), err
	case "cancel":
		got, err := k.Cancel(ctx, s.Key, as[scheduler.CancelOption](o)...)
		return object{
			"outcome": got.Outcome, "actions": each(got.Actions, showResult),
			"spared": each(got.Spared, show), "series_ended": got.SeriesEnded, "will_run": got.WillRun(),
		}, err
	case "skip":
		got, err := k.Skip(ctx, s.Key, o.At, as[scheduler.StampOption](o)...)
		return object{"outcome": got.Outcome, "at": got.At, "action": show(got.Action)}, err
	case "reschedule":
		return result(k.Reschedule(ctx, s.Key, o.when(), as[scheduler.ChangeOption](o)...))
	case "update":
		return r.update(ctx, s)
	case "retry":
		if o.Now {
			return result(k.RetryNow(ctx, s.Key, as[scheduler.RetryOption](o)...))
		}
		return result(k.Retry(ctx, s.Key, as[scheduler.RetryOption](o)...))
	case "compensate":
		return result(k.Compensate(ctx, s.Key, as[scheduler.ActionOption](o)...))
	case "erase":
		got, err := k.Erase(ctx, s.Key, as[scheduler.StampOption](o)...)
		return object{"outcome": got.Outcome, "action": show(got.Action), "spared": each(got.Spared, show)}, err
	case "pause":
		return object{}, k.Pause(ctx)
	case "resume":
		return object{}, k.Resume(ctx)
	case "pause_countdown":
		return countdownResult(k.PauseCountdown(ctx, s.Key, time.Duration(o.For), as[scheduler.StampOption](o)...))
	case "resume_countdown":
		return countdownResult(k.ResumeCountdown(ctx, s.Key, as[scheduler.StampOption](o)...))
	case "pause_series":
		return seriesResult(k.PauseSeries(ctx, s.Key, as[scheduler.KeyOption](o)...))
	case "resume_series":
		return seriesResult(k.ResumeSeries(ctx, s.Key, as[scheduler.KeyOption](o)...))
	case "cancel_all", "erase_all":
		return r.operate(ctx, s)
	}
	return r.read(ctx, s)
}

func (r *run) read(ctx context.Context, s step) (any, error) {
	k, o := r.kind, s.Options
	switch s.Do {
	case "paused":
		return k.Paused(ctx)
	case "get":
		found, payload, err := k.Get(ctx, s.Key, o.id())
		if errors.Is(err, scheduler.ErrNotFound) {
			return json.RawMessage("null"), nil
		}
		return showWithPayload(found, payload), err
	case "timeline":
		got, err := k.Timeline(ctx, s.Key)
		return object{
			"actions": each(got.Actions, show), "events": each(got.Events, wire.ShowEvent),
			"series": showSeries(got.Series), "skips": each(got.Skips, time.Time.UTC),
		}, err
	case "wait_for":
		var output any
		final, err := k.Await(ctx, s.Key, o.id(), scheduler.Output(&output))
		return object{"action": show(final), "output": output}, err
	case "preview":
		times, err := scheduler.Preview(o.when(), r.env.Now(), o.Count)
		return each(times, time.Time.UTC), err
	case "actions":
		selector, _ := o.selection()
		page, err := k.Scheduler().List(ctx, scheduler.Query{Selector: selector})
		return each(page.Actions, func(listed scheduler.ListedAction) *wire.Action { return show(listed.Action) }), err
	case "series":
		page, err := k.Scheduler().ListSeries(ctx, scheduler.SeriesQuery{})
		slices.SortFunc(page.Series, func(a, b action.Series) int { return strings.Compare(a.Key, b.Key) })
		return each(page.Series, showSeries), err
	}
	return nil, fmt.Errorf("no method is named %q", s.Do)
}

func (r *run) update(ctx context.Context, s step) (any, error) {
	edit := func(payload *any) error {
		if fields, ok := (*payload).(object); ok && s.Append != nil {
			fields["items"] = append(fields["items"].([]any), s.Append)
		} else {
			*payload = s.Payload
		}
		return nil
	}
	results := make([]scheduler.Result, max(s.Callers, 1))
	var callers errgroup.Group
	for i := range results {
		callers.Go(func() (err error) {
			results[i], err = r.kind.Update(ctx, s.Key, edit, as[scheduler.ChangeOption](s.Options)...)
			return err
		})
	}
	err := callers.Wait()
	return showResult(results[0]), err
}

func (r *run) operate(ctx context.Context, s step) (any, error) {
	var operation scheduler.Operation
	var err error
	selector, o := s.Options.selection()
	if s.Do == "cancel_all" {
		operation, err = r.env.Scheduler().CancelAll(ctx, selector, as[scheduler.CancelOption](o)...)
	} else {
		operation, err = r.env.Scheduler().EraseAll(ctx, selector, as[scheduler.StampOption](o)...)
	}
	if err == nil && o.Wait {
		operation, err = r.env.Scheduler().AwaitOperation(ctx, operation.ID)
	}
	return object{"done": operation.Done, "outcomes": operation.Outcomes}, err
}

func (s step) item() scheduler.Item[any] {
	return scheduler.Item[any]{
		Key: s.Key, Payload: s.Payload, When: s.Options.when(), Options: as[scheduler.ScheduleOption](s.Options),
	}
}
