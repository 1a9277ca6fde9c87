package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// bulkReport prints results as they come, so that a million of them need no memory.
type bulkReport struct {
	*app
	dryRun   bool
	total    int
	outcomes exit.Tally
	// ended has the keys whose series have ended, or would in a dry run.
	ended map[wire.KeyRequest]bool
	// erased has the keys whose history an erase would remove.
	erased map[wire.KeyRequest]bool
	// causes and next are the server's word on what was left, and on what will not run.
	causes []wire.BulkLeft
	next   *wire.Next
}

func (a *app) beginReport(dryRun bool) *bulkReport {
	if a.AsJSON {
		fmt.Fprintf(a.Stdout, `{"dry_run":%t,"results":[`, dryRun)
	}
	return &bulkReport{
		app: a, dryRun: dryRun, outcomes: exit.Tally{}, ended: map[wire.KeyRequest]bool{},
		erased: map[wire.KeyRequest]bool{},
	}
}

func (r *bulkReport) add(listed wire.Action, result wire.Result) error {
	r.total++
	r.outcomes[result.Outcome]++
	if !r.AsJSON {
		r.printOutcome(result.Outcome, listed.Kind, listed.Key, result.Action)
		return nil
	}
	if result.Action == nil {
		result.Action = &listed
	}
	text, err := console.ToJSON(result)
	if r.total > 1 {
		text = "," + text
	}
	fmt.Fprint(r.Stdout, text)
	return err
}

func (r *bulkReport) addSeries(kind, key string) {
	name := wire.KeyRequest{Kind: kind, Key: key}
	switch {
	case r.ended[name], r.AsJSON:
	case r.dryRun:
		r.Printf("%s: the series of %s %s", matched, kind, terminal.Word(key))
	default:
		r.Printf("ended: the series of %s %s", kind, terminal.Word(key))
	}
	r.ended[name] = true
}

func (r *bulkReport) end() error {
	if r.AsJSON {
		return r.endJSON()
	}
	var parts phrase.List
	switch {
	case r.total+len(r.ended)+len(r.erased) == 0 && len(r.causes) > 0:
		r.Printf("Nothing was changed.")
	case r.total+len(r.ended)+len(r.erased) == 0:
		r.Printf("No action matched.")
	case r.dryRun:
		parts.Add(r.total > 0, "%s matched", phrase.Count(r.outcomes[matched], "action"))
		parts.Add(r.outcomes[action.Superseded] > 0, "%d left out as superseded", r.outcomes[action.Superseded])
		parts.Add(len(r.causes) > 0 && r.outcomes[action.Superseded] == 0, "%d left", r.left())
		parts.Add(r.outcomes[action.Spared] > 0, "%d spared", r.outcomes[action.Spared])
		parts.Add(len(r.ended) > 0, "%d series would end", len(r.ended))
		parts.Add(len(r.erased) > 0, "the history of %s would go", phrase.Count(len(r.erased), "key"))
		r.Printf("%s. Nothing was changed; leave out --dry-run to go ahead.", &parts)
	default:
		parts.Add(r.total > 0, "%s: %s", phrase.Count(r.total, "action"), r.counts())
		parts.Add(len(r.ended) > 0, "%d series ended", len(r.ended))
		r.Printf("%s", &parts)
	}
	for _, left := range r.causes {
		r.Printf("left: %s", left.Text)
	}
	return nil
}

// counts has the outcomes in the dashboard's words. The causes follow it, and say why some were left.
func (r *bulkReport) counts() exit.Tally {
	counts := exit.Tally{}
	for outcome, count := range r.outcomes {
		switch outcome {
		case action.Stopping, action.Compensating:
			outcome = stopped
		case action.TooLate, action.Registered, action.NotFound:
			outcome = leftAlone
		default:
		}
		counts[outcome] += count
	}
	return counts
}

func (r *bulkReport) left() (sum int) {
	for _, left := range r.causes {
		sum += left.Count
	}
	return sum
}

func (r *bulkReport) endJSON() error {
	rest, err := console.ToJSON(struct {
		Outcomes    exit.Tally        `json:"outcomes"`
		SeriesEnded []wire.KeyRequest `json:"series_ended,omitempty"`
		KeysErased  []wire.KeyRequest `json:"keys_erased,omitempty"`
		Causes      []wire.BulkLeft   `json:"causes,omitempty"`
		Next        *wire.Next        `json:"next,omitempty"`
	}{r.outcomes, sortedKeys(r.ended), sortedKeys(r.erased), r.causes, r.next})
	fmt.Fprintf(r.Stdout, "],%s\n", strings.TrimPrefix(rest, "{"))
	return err
}

func sortedKeys(keys map[wire.KeyRequest]bool) []wire.KeyRequest {
	return slices.SortedFunc(maps.Keys(keys), func(a, b wire.KeyRequest) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
}
