package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// bulkReport prints results as they come, so that a million of them need no memory.
type bulkReport struct {
	*app
	dryRun   bool
	total    int
	outcomes tally
	// ended has the keys whose series have ended, or would in a dry run.
	ended map[wire.KeyRequest]bool
	// erased has the keys whose history an erase would remove.
	erased map[wire.KeyRequest]bool
}

func (a *app) beginReport(dryRun bool) *bulkReport {
	if a.asJSON {
		fmt.Fprintf(a.stdout, `{"dry_run":%t,"results":[`, dryRun)
	}
	return &bulkReport{
		app: a, dryRun: dryRun, outcomes: tally{}, ended: map[wire.KeyRequest]bool{}, erased: map[wire.KeyRequest]bool{},
	}
}

func (r *bulkReport) add(listed wire.Action, result wire.Result) error {
	r.total++
	r.outcomes[result.Outcome]++
	if !r.asJSON {
		r.printOutcome(result.Outcome, listed.Kind, listed.Key, result.Action)
		return nil
	}
	if result.Action == nil {
		result.Action = &listed
	}
	text, err := toJSON(result)
	if r.total > 1 {
		text = "," + text
	}
	fmt.Fprint(r.stdout, text)
	return err
}

func (r *bulkReport) addSeries(kind, key string) {
	name := wire.KeyRequest{Kind: kind, Key: key}
	switch {
	case r.ended[name], r.asJSON:
	case r.dryRun:
		r.printf("%s: the series of %s %s", matched, kind, terminal.Word(key))
	default:
		r.printf("ended: the series of %s %s", kind, terminal.Word(key))
	}
	r.ended[name] = true
}

func (r *bulkReport) end() error {
	if r.asJSON {
		return r.endJSON()
	}
	var parts phrases
	switch {
	case r.total+len(r.ended)+len(r.erased) == 0:
		r.printf("No action matched.")
	case r.dryRun:
		parts.add(r.total > 0, "%s matched", count(r.outcomes[matched], "action"))
		parts.add(r.outcomes[action.Superseded] > 0, "%d left out as superseded", r.outcomes[action.Superseded])
		parts.add(r.outcomes[action.Kept] > 0, "%d kept", r.outcomes[action.Kept])
		parts.add(len(r.ended) > 0, "%d series would end", len(r.ended))
		parts.add(len(r.erased) > 0, "the history of %s would go", count(len(r.erased), "key"))
		r.printf("%s. Nothing was changed; leave out --dry-run to go ahead.", &parts)
	default:
		parts.add(r.total > 0, "%s: %s", count(r.total, "action"), r.outcomes)
		parts.add(len(r.ended) > 0, "%d series ended", len(r.ended))
		r.printf("%s", &parts)
	}
	return nil
}

func (r *bulkReport) endJSON() error {
	rest, err := toJSON(struct {
		Outcomes    tally             `json:"outcomes"`
		SeriesEnded []wire.KeyRequest `json:"series_ended,omitempty"`
		KeysErased  []wire.KeyRequest `json:"keys_erased,omitempty"`
	}{r.outcomes, sortedKeys(r.ended), sortedKeys(r.erased)})
	fmt.Fprintf(r.stdout, "],%s\n", strings.TrimPrefix(rest, "{"))
	return err
}

func sortedKeys(keys map[wire.KeyRequest]bool) []wire.KeyRequest {
	return slices.SortedFunc(maps.Keys(keys), func(a, b wire.KeyRequest) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
}
