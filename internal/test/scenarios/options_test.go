package scenarios

import (
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// options has those of every method.
type options struct {
	ID                                  *string
	Tenant, Reason, Cron, TZ, Tag, Kind string
	Force, Seal, Now, Wait              bool
	Mode                                action.Mode
	Tags                                []string
	At, Until                           time.Time
	After, Every, Jitter, Grace, By     wire.Duration
	Count                               int
	Item, Window, RRule                 string
	For                                 wire.Duration
	Priority                            *action.Priority
	Sequence                            []wire.Step

	IssuedAt    time.Time      `json:"issued_at"`
	IfVersion   *int64         `json:"if_version"`
	CatchUp     action.CatchUp `json:"catch_up"`
	StartWithin wire.Duration  `json:"start_within"`
	GiveUpAfter wire.Duration  `json:"give_up_after"`
	MaxWait     wire.Duration  `json:"max_wait"`
	MaxItems    int            `json:"max_items"`
}

// as returns the options that are given, as those of one method. It panics for one that the method does not take.
func as[O any](o options) (list []O) {
	add := func(given bool, option any) {
		if given {
			list = append(list, option.(O))
		}
	}
	if o.IfVersion != nil {
		add(true, scheduler.IfVersion(*o.IfVersion))
	}
	if o.Priority != nil {
		add(true, scheduler.Priority(*o.Priority))
	}
	add(o.ID != nil, scheduler.ID(o.id()))
	add(o.Tenant != "", scheduler.Tenant(o.Tenant))
	add(o.Reason != "", scheduler.Reason(o.Reason))
	add(o.Force, scheduler.Force())
	add(o.Seal, scheduler.Seal())
	add(o.Mode != "", scheduler.Mode(o.Mode))
	add(o.Tags != nil, scheduler.Tags(o.Tags...))
	add(!o.IssuedAt.IsZero(), scheduler.IssuedAt(o.IssuedAt))
	add(o.Grace != 0, scheduler.Grace(time.Duration(o.Grace)))
	add(o.StartWithin != 0, scheduler.StartWithin(time.Duration(o.StartWithin)))
	add(o.GiveUpAfter != 0, scheduler.GiveUpAfter(time.Duration(o.GiveUpAfter)))
	add(o.MaxWait != 0, scheduler.MaxWait(time.Duration(o.MaxWait)))
	add(o.Item != "", scheduler.ItemID(o.Item))
	add(o.MaxItems != 0, scheduler.MaxItems(o.MaxItems))
	add(o.Window != "", scheduler.Window(o.Window))
	add(o.Window != "" && o.TZ != "", scheduler.WindowZone(o.TZ))
	return list
}

func (o options) id() string {
	if o.ID == nil {
		return ""
	}
	return *o.ID
}

func (o options) when() scheduler.When {
	switch {
	case o.Sequence != nil:
		return scheduler.Sequence(each(o.Sequence, stepOf)...)
	case o.RRule != "":
		return scheduler.RRule(o.RRule, o.ofSeries()...)
	case o.Cron != "":
		return scheduler.Cron(o.Cron, o.ofSeries()...)
	case o.Every != 0:
		return scheduler.Every(time.Duration(o.Every), o.ofSeries()...)
	case o.After != 0:
		return scheduler.After(time.Duration(o.After))
	case !o.At.IsZero():
		return scheduler.At(o.At)
	}
	return scheduler.When{}
}

func stepOf(step wire.Step) scheduler.When {
	when := scheduler.At(step.At)
	if step.After != nil {
		when = scheduler.After(time.Duration(*step.After))
	}
	if step.Payload == nil {
		return when
	}
	return new(scheduler.Kind[any]).Step(when, step.Payload)
}

func (o options) ofSeries() (list []scheduler.SeriesOption) {
	add := func(given bool, option scheduler.SeriesOption) {
		if given {
			list = append(list, option)
		}
	}
	add(o.TZ != "", scheduler.TimeZone(o.TZ))
	add(!o.At.IsZero(), scheduler.From(o.At))
	add(!o.Until.IsZero(), scheduler.Until(o.Until))
	add(o.Count != 0, scheduler.Count(o.Count))
	add(o.CatchUp != "", scheduler.CatchUp(o.CatchUp))
	add(o.Jitter != 0, scheduler.Jitter(time.Duration(o.Jitter)))
	return list
}

// selection returns what an operation is for, and its other options.
func (o options) selection() (scheduler.Selector, options) {
	selector := scheduler.Selector{Tag: o.Tag, Tenant: o.Tenant, Kind: o.Kind}
	o.Tenant = ""
	return selector, o
}
