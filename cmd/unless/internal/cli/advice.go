package cli

import (
	"context"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/cmd/unless/internal/terminal"
	"github.com/unless/unless/internal/wire"
)

// adviceTimeout bounds a request that only serves a note, so that it cannot hold a command up.
const adviceTimeout = 3 * time.Second

// suggestAgain returns the command that is running, with one more flag and its value, or with none.
// The flag takes the place of an earlier one of its name.
func (a *app) suggestAgain(flag ...string) string {
	end := len(a.args)
	if set := a.command.Flags(); set.ArgsLenAtDash() >= 0 {
		end -= set.NArg() - set.ArgsLenAtDash() + 1
	}
	line := "unless " + terminal.Words(withFlag(a.args[:end], flag))
	if a.Server == "" {
		line += a.ServerFlag()
	}
	return strings.TrimSpace(line + " " + terminal.Words(a.args[end:]))
}

func withFlag(args, flag []string) []string {
	if len(flag) == 0 {
		return args
	}
	var kept []string
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == flag[0]:
			i += len(flag) - 1
		case !strings.HasPrefix(args[i], flag[0]+"="):
			kept = append(kept, args[i])
		}
	}
	return append(kept, flag...)
}

// advice explains the outcomes that leave a command undone.
type advice map[action.Outcome]string

// answerFor ends a command about one action of a key.
func (a *app) answerFor(kind, key string, result wire.Result, err error, advice advice) error {
	if err != nil {
		return a.aboutKey(err, kind, key)
	}
	return a.Answer(result, result.Outcome, func() {
		a.printOutcome(result.Outcome, kind, key, result.Action)
		if text := advice[result.Outcome]; text != "" {
			a.Notef("%s For the key's history, run: %s", text, a.Suggest("show", kind, key))
		}
		a.offerStop(result)
		a.noteNext(result.Next)
	})
}

// noneWaiting explains a not_found. An id that is gone says nothing of the action that may have replaced it.
func noneWaiting(id string) string {
	if id != "" {
		return "No waiting action has that id. Another may have replaced it."
	}
	return "No action is waiting; schedule a new one."
}

// offerStop gives the command that stops an action for which another came too late, if there is one.
func (a *app) offerStop(result wire.Result) {
	late := result.Action
	if result.Outcome != action.TooLate || late == nil {
		return
	}
	var text string
	switch {
	case late.State == action.StateWaiting:
		text = "Its fire time has passed, but it has not started, so it can still be stopped. To do so"
	case late.State == action.StateRetrying:
		text = "It waits for another attempt, so it can still be stopped. To do so"
	case late.State == action.StateStarted:
		text = "It is running, and a webhook's request may have arrived already. To stop it anyway"
	case late.State.Parked():
		text = "It is parked, and runs again only if it is retried. To give it up"
	default:
		return
	}
	a.Notef("%s, run: %s", text, a.Suggest("cancel --force --id "+terminal.Word(late.ID), late.Kind, late.Key))
}

func (a *app) noteStopped(outcomes exit.Tally) {
	if outcomes[action.Stopping] > 0 && !a.AsJSON {
		a.Notef("A stop does not take back what an attempt has sent: a webhook's request may have arrived.")
	}
}

func (a *app) getTimeline(ctx context.Context, kind, key string) (wire.Timeline, error) {
	return client.Get[wire.Timeline](ctx, a.client, "v1/timeline", client.Query("kind", kind, "key", key))
}

// noteKind says why a kind's actions do not start. A nil handled is unknown.
func (a *app) noteKind(kind string, handled *bool, paused bool) {
	if handled != nil && !*handled {
		a.Notef("No process handles %s, so its actions wait until one does. Check the name, start its worker, "+
			"or restart the server with --webhook %[1]s=URL or --pull %[1]s.", kind)
	}
	if paused {
		a.Notef("The kind %s is paused, so its actions wait until you run: %s", kind, a.Suggest("resume", kind))
	}
}
