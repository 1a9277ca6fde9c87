package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

const (
	// rememberedActions is how many settled actions a key remembers in full.
	rememberedActions = 16
	// reasonReplaced is what the server writes when a schedule cancels an action. An import writes the same.
	reasonReplaced = "replaced"
)

// importChoices has the flags that say whether the file or the server is right where the two differ.
type importChoices struct {
	mode action.Mode
	// issuedAt is when the file was made, or zero if that is not known.
	issuedAt time.Time
}

// isNewer reports whether something is known to have happened since the file was made.
func (c importChoices) isNewer(at time.Time) bool {
	return !c.issuedAt.IsZero() && at.After(c.issuedAt)
}

// rowStep is what the import does about a row.
type rowStep int

const (
	stepSchedule rowStep = iota
	// stepUpdate changes the payload of the row's waiting action.
	stepUpdate
	// stepRelabel replaces the row's waiting action, as an update cannot change a tenant or tags.
	stepRelabel
	// stepNone is for a row whose outcome the check has shown.
	stepNone
)

// needsEvents reports whether the plan depends on more than the key's summary has.
func (k *importedKey) needsEvents(choices importChoices) bool {
	switch {
	case len(k.Actions) == 0:
		return false
	case len(k.rows) > rememberedActions:
		// The key may have forgotten some of the rows, while its history reaches further back.
		return true
	case !choices.issuedAt.IsZero():
		return len(k.strays()) > 0 || slices.ContainsFunc(k.Actions, isCancelled)
	}
	return choices.mode == action.ModeReplace && len(k.strays()) > 0 && slices.ContainsFunc(k.Actions, isCancelled)
}

// plan gives each row its step, and finds the actions to replace or the reason to ask.
func (k *importedKey) plan(choices importChoices) {
	strays := slices.DeleteFunc(k.strays(), func(a wire.ActionSummary) bool {
		// What was scheduled or moved since the file was made cannot be missing from it.
		return choices.isNewer(a.IssuedAt) || k.changedSince(a.ID, action.TaskRescheduled, choices)
	})
	if choices.mode == action.ModeReplace {
		for _, stray := range strays {
			k.replaced = append(k.replaced, stray.ID)
		}
	}
	for _, row := range k.rows {
		k.planRow(row, choices)
	}
	switch {
	case choices.mode != "":
	case len(strays) > 0:
		k.doubt = fmt.Sprintf("has an action waiting for %s, which is not in the file", phrase.Instant(strays[0].DueAt))
	case choices.issuedAt.IsZero() && k.remembersCancel() && slices.ContainsFunc(k.rows, k.wouldAddAction):
		k.doubt = "has had a cancel, which the file may not know of"
	}
}

func (k *importedKey) planRow(row *importedRow, choices importChoices) {
	own, version := k.actionOf(row)
	switch {
	case own == nil:
		row.settle(cmp.Or(k.forgottenOutcome(row), k.overtakenOutcome(row, choices)))
	case isCancelled(*own) && len(k.replaced) > 0 && k.wasReplaced(own.ID, choices):
		// The row has come back to an earlier time. Its old id would answer "cancelled".
		row.ID = versionedID(row.ID, version+1)
	case isCancelled(*own):
		row.settle(action.Cancelled)
	case own.State != action.StateWaiting:
		row.settle(action.Duplicate)
	case own.Tenant != row.Tenant || own.Tags != row.Tags:
		row.step, row.ID = stepRelabel, versionedID(row.ID, version+1)
		row.At, row.After = askedAt(*own), nil
	case own.PayloadSHA256 != wire.PayloadSHA256(row.Payload):
		row.step, row.ID = stepUpdate, own.ID
	default:
		row.settle(action.Duplicate)
	}
}

// settle gives a row its outcome without a command. With an empty outcome, the row is still to be scheduled.
func (r *importedRow) settle(outcome action.Outcome) {
	if outcome != "" {
		r.step, r.Outcome = stepNone, outcome
	}
}

// versionedID names a later action of the same row.
func versionedID(rowID string, version int) string { return rowID + "-" + strconv.Itoa(version) }

// versionOf returns 1 for the row's own id, a higher number for one from versionedID, and 0 for any other.
func versionOf(id, rowID string) int {
	if id == rowID {
		return 1
	}
	suffix, found := strings.CutPrefix(id, rowID+"-")
	version, err := strconv.Atoi(suffix)
	if !found || err != nil {
		return 0
	}
	return version
}

// actionOf returns the latest action that an import has made of the row, or nil.
func (k *importedKey) actionOf(row *importedRow) (own *wire.ActionSummary, version int) {
	for i := range k.Actions {
		if found := versionOf(k.Actions[i].ID, row.ID); found > version {
			own, version = &k.Actions[i], found
		}
	}
	return own, version
}

// strays returns the waiting actions that no row has made, and whose fire time no row has.
func (k *importedKey) strays() (strays []wire.ActionSummary) {
	for _, a := range k.Actions {
		inFile := func(row *importedRow) bool { return versionOf(a.ID, row.ID) > 0 || row.At.Equal(askedAt(a)) }
		if a.State == action.StateWaiting && !slices.ContainsFunc(k.rows, inFile) {
			strays = append(strays, a)
		}
	}
	return strays
}

// askedAt is the fire time as a row gives it, before the kind's window has moved it.
func askedAt(a wire.ActionSummary) time.Time { return cmp.Or(a.AskedAt, a.DueAt) }

func isCancelled(a wire.ActionSummary) bool { return a.State == action.StateCancelled }

// standsAt reports whether the key has an action at a fire time that is not cancelled.
func (k *importedKey) standsAt(at time.Time) bool {
	return slices.ContainsFunc(k.Actions, func(a wire.ActionSummary) bool { return !isCancelled(a) && askedAt(a).Equal(at) })
}

// remembersCancel also counts cancelled actions, as a cancel by tag or by id leaves nothing else behind.
func (k *importedKey) remembersCancel() bool {
	isGone := func(a wire.ActionSummary) bool { return isCancelled(a) && !k.standsAt(askedAt(a)) }
	return !k.CancelledAt.IsZero() || slices.ContainsFunc(k.Actions, isGone)
}

func (k *importedKey) wouldAddAction(row *importedRow) bool {
	return row.step == stepSchedule && !k.standsAt(row.At)
}

// forgottenOutcome is that of a row which only the key's history still knows, or else empty.
func (k *importedKey) forgottenOutcome(row *importedRow) (outcome action.Outcome) {
	for _, event := range k.events {
		switch {
		case versionOf(event.ActionID, row.ID) == 0:
		case event.Type == action.TaskCancelled:
			outcome = action.Cancelled
		default:
			outcome = action.Duplicate
		}
	}
	return outcome
}

// overtakenOutcome is that of a row whose fire time belonged to an action that has been cancelled or moved since the file
// was made, or else empty. Stamps alone would not tell: a move has none, and a cancel by id or tag does not
// cover the row.
func (k *importedKey) overtakenOutcome(row *importedRow, choices importChoices) action.Outcome {
	for _, event := range k.events {
		switch {
		case row.After != nil || event.SeriesID != "" || !cmp.Or(event.AskedAt, event.DueAt).Equal(row.At):
		case k.changedSince(event.ActionID, action.TaskCancelled, choices):
			return action.Cancelled
		case k.changedSince(event.ActionID, action.TaskRescheduled, choices):
			return action.Duplicate
		}
	}
	return ""
}

func (k *importedKey) changedSince(id string, change action.EventType, choices importChoices) bool {
	return slices.ContainsFunc(k.events, func(event wire.Event) bool {
		return event.ActionID == id && event.Type == change && choices.isNewer(cmp.Or(event.IssuedAt, event.At))
	})
}

// wasReplaced reports whether an action gave way to another before the file was made. What a user has cancelled stays so.
func (k *importedKey) wasReplaced(id string, choices importChoices) bool {
	return slices.ContainsFunc(k.events, func(event wire.Event) bool {
		isReplacement := event.Type == action.TaskCancelled && event.Reason == reasonReplaced
		return event.ActionID == id && isReplacement && !choices.isNewer(event.IssuedAt)
	})
}

// tenantProblem says why the server would refuse a row for its tenant, or else nothing.
func (k *importedKey) tenantProblem(row *importedRow) string {
	for _, a := range k.Actions {
		if row.step != stepNone && !a.State.Settled() && a.Tenant != "" && row.Tenant != "" && a.Tenant != row.Tenant {
			return fmt.Sprintf("key %q belongs to another tenant; put the tenant in the key, or cancel the key first",
				k.key)
		}
	}
	return ""
}

func (k *importedKey) String() string { return k.kind + " " + terminal.Word(k.key) }
