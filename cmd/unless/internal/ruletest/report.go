package ruletest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/source"
)

// report says what would become of each event.
type report struct {
	Events   []eventReport `json:"events"`
	Commands int           `json:"commands"`
	// Unmatched and SetAside count events.
	Unmatched int `json:"unmatched"`
	SetAside  int `json:"set_aside"`
}

type eventReport struct {
	Line     int            `json:"line"`
	Type     string         `json:"type"`
	ID       string         `json:"id,omitempty"`
	Commands []shownCommand `json:"commands"`
	SetAside []aside        `json:"set_aside"`
	Unmet    []unmet        `json:"unmet"`
}

type aside struct {
	Kind  string `json:"kind"`
	Cause string `json:"cause"`
}

func (e eventReport) isUnmatched() bool { return len(e.Commands)+len(e.SetAside) == 0 }

func (r *report) add(line int, made source.Event, passedOver []unmet) error {
	e := eventReport{Line: line, Type: made.Type, ID: made.ID, Commands: []shownCommand{}, SetAside: []aside{}}
	e.Unmet = passedOver
	for _, c := range made.Commands {
		shown, err := show(c)
		if err != nil {
			return err
		}
		e.Commands = append(e.Commands, shown)
	}
	for _, unusable := range made.Unusable {
		e.SetAside = append(e.SetAside, aside{Kind: unusable.Kind, Cause: causeText(unusable.Cause)})
	}
	r.Events = append(r.Events, e)
	r.Commands += len(e.Commands)
	switch {
	case e.isUnmatched():
		r.Unmatched++
	case len(e.SetAside) > 0:
		r.SetAside++
	}
	return nil
}

func causeText(err error) string { return strings.TrimPrefix(err.Error(), "unless: ") }

func (r *report) print(con *console.Console) {
	for _, e := range r.Events {
		title := fmt.Sprintf("line %d: %s", e.Line, cmp.Or(e.Type, "(no type)"))
		if e.ID != "" {
			title += ", id " + terminal.Word(e.ID)
		}
		con.Printf("%s", title)
		for _, c := range e.Commands {
			con.Printf("  %s", c.describe())
		}
		for _, a := range e.SetAside {
			con.Printf("  set aside for %s: %s", a.Kind, a.Cause)
		}
		for _, u := range e.Unmet {
			con.Printf("  passed over by the rule of %s for %s: its when does not hold for %s",
				u.Kind, u.Event, strings.Join(u.Paths, " and "))
		}
		if e.isUnmatched() {
			con.Printf("  matches no rule")
		}
	}
	con.Printf("%s: %s, %d with no rule, %d set aside",
		phrase.Count(len(r.Events), "event"), phrase.Count(r.Commands, "command"), r.Unmatched, r.SetAside)
}

// describe gives the command, its kind and key, and then its options by their names in a rule.
func (c shownCommand) describe() string {
	request := gjson.ParseBytes(c.Request)
	head := fmt.Sprint(c.Do, " ", request.Get("kind").Str)
	var options []string
	for name, value := range request.ForEach {
		switch {
		case name.Str == "kind":
		case name.Str == "key":
			head += " " + terminal.Word(value.Str)
		case value.Type == gjson.String && name.Str != "payload":
			options = append(options, name.Str+" "+terminal.Word(value.Str))
		default:
			options = append(options, name.Str+" "+terminal.CompactJSON(json.RawMessage(value.Raw)))
		}
	}
	return head + ": " + strings.Join(options, ", ")
}
