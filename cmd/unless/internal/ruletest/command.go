package ruletest

import (
	"encoding/json"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/wire"
)

// shownCommand is a command as the request of the HTTP API that would give it.
type shownCommand struct {
	Do      command.Operation `json:"do"`
	Request json.RawMessage   `json:"request"`
}

func show(c command.Command) (shownCommand, error) {
	var request any
	switch stamp := c.IssuedAt.UTC(); c.Operation {
	case command.Schedule:
		request = scheduleRequest(c)
	case command.Cancel:
		request = wire.CancelRequest{
			Kind: c.Kind, Key: c.Key, ID: c.ID, Tenant: c.Tenant, IssuedAt: stamp,
			Force: c.Force, Seal: c.Seal, Reason: c.Reason, Item: c.Item,
		}
	case command.Pause:
		request = wire.PauseRequest{Kind: c.Kind, Key: c.Key, Tenant: c.Tenant, IssuedAt: stamp, For: (*wire.Duration)(c.For)}
	case command.Resume:
		request = wire.ResumeRequest{Kind: c.Kind, Key: c.Key, Tenant: c.Tenant, IssuedAt: stamp}
	case command.CancelAll:
		all := wire.CancelAllRequest{Kind: c.Kind, Tenant: c.Tenant, IssuedAt: stamp, Force: c.Force, Reason: c.Reason}
		if tags := c.Tags.List(); len(tags) > 0 {
			all.Tag = tags[0]
		}
		request = all
	}
	encoded, err := wire.Marshal(request)
	return shownCommand{Do: c.Operation, Request: encoded}, err
}

// scheduleRequest gives a delay as the fire time that it comes to.
func scheduleRequest(c command.Command) wire.ScheduleRequest {
	request := wire.ScheduleRequest{
		Kind: c.Kind, Key: c.Key, ID: c.ID, IssuedAt: c.IssuedAt.UTC(), Mode: c.Mode,
		Grace: unlessZero(c.Grace), StartWithin: unlessZero(c.StartWithin),
		GiveUpAfter: unlessZero(c.GiveUpAfter), MaxWait: unlessZero(c.MaxWait),
		Tenant: c.Tenant, Tags: c.Tags.View(), Payload: c.Payload,
	}
	if c.Priority != action.PriorityNormal {
		request.Priority = &c.Priority
	}
	if c.Window != "" {
		request.Window, request.TimeZone = &c.Window, c.WindowZone
	}
	request.Item = c.Item
	if c.MaxItems != 0 {
		request.MaxItems = &c.MaxItems
	}
	if c.When.IsSequence() {
		request.Sequence, request.GiveUpAfter = wire.ShowSteps(c.When, c.IssuedAt), nil
		if c.OwnGiveUp {
			request.GiveUpAfter = new(wire.Duration(c.GiveUpAfter))
		}
		return request
	}
	if !c.Repeats() {
		request.At = c.When.From(c.IssuedAt)
		return request
	}
	series, zoneOfFrom := c.When.Recurrence()
	request.Cron, request.Every = series.Cron, wire.Interval{Duration: series.Every, Months: series.Months}
	request.At, request.Until = series.From, series.Until
	request.CatchUp, request.Jitter = series.CatchUp, unlessZero(series.Jitter)
	request.RRule = series.RRule
	if series.Count != 0 {
		request.Count = &series.Count
	}
	request.TimeZone = series.TimeZone
	if zoneOfFrom != "" {
		request.TimeZone = zoneOfFrom
	}
	return request
}

func unlessZero(d time.Duration) *wire.Duration {
	if d == 0 {
		return nil
	}
	return new(wire.Duration(d))
}
