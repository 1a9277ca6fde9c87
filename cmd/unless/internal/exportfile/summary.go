package exportfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/export"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// omissions has the words for each reason to leave something out: what is counted, and what follows.
var omissions = map[rules.Omission][2]string{
	rules.Omission(action.StateFailed):             {"failed action", "to include such actions, retry them first"},
	rules.Omission(action.StateCompensating):       {"undo", "an undo that is under way ends only where it began"},
	rules.Omission(action.StateCompensationFailed): {"failed undo", "it can be retried only where it failed"},
	rules.OmitStopping:                             {"stopping action", "a cancel has ended it"},
	rules.OmitProgress:                             {"saved progress record", "after an import, its action begins anew"},
	rules.OmitSeal:                                 {"seal", "repeat it after an import, or its key takes schedules again"},
	rules.OmitSkips:                                {"skip list", "its key has no series"},
	export.OmitDamaged:                             {"damaged record", "what it held may be missing"},
	export.OmitHeld:                                {"held shard", "after a restore or a loss, actions may be missing, or cancelled ones included"},
}

// summary says what an export has. It is also the JSON of `unless export FILE`.
type summary struct {
	Actions int `json:"actions"`
	Series  int `json:"series"`
	// Running counts the actions that had an attempt under way.
	Running int                    `json:"running"`
	LeftOut map[rules.Omission]int `json:"left_out"`

	header wire.ExportHeader
	ended  bool
	// written is the number of rows by the last line.
	written int
}

func newSummary() *summary { return &summary{LeftOut: map[rules.Omission]int{}} }

func (s *summary) rows() int { return s.Actions + s.Series }

func (s *summary) add(l line) error {
	switch {
	case s.ended:
		return fmt.Errorf("line %d comes after the export's last line", l.number)
	case s.header.Type == "":
		return s.begin(l)
	}
	switch l.Type {
	case wire.LineAction:
		s.Actions++
		if l.Running {
			s.Running++
		}
	case wire.LineSeries:
		s.Series++
	case wire.LineLeftOut:
		if _, known := omissions[l.Reason]; !known {
			l.Reason = "other"
		}
		s.LeftOut[l.Reason]++
	case wire.LineEnd:
		s.ended, s.written = true, l.Rows
	case wire.LineError:
		return fmt.Errorf("the export failed on the server: %s", l.Detail)
	default:
		return fmt.Errorf("line %d has the type %.32q, which does not belong there", l.number, l.Type)
	}
	return nil
}

func (s *summary) begin(l line) error {
	err := json.Unmarshal(l.text, &s.header)
	switch {
	case err != nil || s.header.Type != wire.LineHeader || s.header.ExportedAt.IsZero():
		return fmt.Errorf("line %d is not the first line of an export", l.number)
	case s.header.Format != wire.ExportFormat:
		return fmt.Errorf("the export has format %d, and this release reads format %d", s.header.Format, wire.ExportFormat)
	}
	return nil
}

func (s *summary) String() string {
	return fmt.Sprintf("%s and %d series", phrase.Count(s.Actions, "action"), s.Series)
}

// note says what a reader of the counts would not expect.
func (s *summary) note(con *console.Console) {
	if s.Running > 0 {
		con.Notef("Running at the export: %s. An import runs such an action again.", phrase.Count(s.Running, "action"))
	}
	for _, reason := range slices.Sorted(maps.Keys(s.LeftOut)) {
		words := cmp.Or(omissions[reason], [2]string{"thing", "this release does not know why"})
		con.Notef("Left out: %s; %s.", phrase.Count(s.LeftOut[reason], words[0]), words[1])
	}
	if len(s.LeftOut) > 0 {
		con.Notef("The lines of the type %s name each.", wire.LineLeftOut)
	}
}
