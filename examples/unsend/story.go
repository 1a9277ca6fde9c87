package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
)

const moment = 300 * time.Millisecond

func tellStory(ctx context.Context, a *app) error {
	s := &story{app: a, ctx: ctx, began: a.now()}
	fmt.Printf("Each mail waits %s before it goes out, unless it is undone.\n", a.window)

	s.scene("A mail goes out after its window")
	lunch := s.send("lunch", "Lunch at noon?", s.now(), action.Scheduled)
	s.await(lunch, action.StateCompleted)

	s.scene("Now it is too late to edit or undo it")
	s.edit("lunch", "Lunch at one?", action.TooLate)
	s.undo("lunch", s.now(), action.TooLate)

	s.scene("A mail is undone in time")
	s.send("rant", "I quit!", s.now(), action.Scheduled)
	time.Sleep(moment)
	s.undo("rant", s.now(), action.Cancelled)

	s.scene("A mail is edited in its window: it goes out once, with the new text")
	meeting := s.send("meeting", "See you on Monday", s.now(), action.Scheduled)
	s.edit("meeting", "See you on Tuesday", action.Updated)
	s.await(meeting, action.StateCompleted)

	s.scene("Send, undo, send again: the second gets its full window")
	s.send("report", "Report atached", s.now(), action.Scheduled)
	time.Sleep(moment)
	s.undo("report", s.now(), action.Cancelled)
	sentAgain := s.now()
	s.await(s.send("report", "Report attached", sentAgain, action.Scheduled), action.StateCompleted)
	s.check(s.now().Sub(sentAgain) >= a.window, "the second mail left before its window was over")

	s.scene("An undo overtakes its send on the network")
	sentAt := s.now()
	time.Sleep(moment)
	s.undo("secret", sentAt.Add(moment), action.Registered)
	s.send("secret", "The password is swordfish", sentAt, action.Cancelled)

	s.scene("The service restarts while a mail waits")
	invoice := s.send("invoice", "Invoice 42", s.now(), action.Scheduled)
	if s.err == nil {
		s.err = a.restart(ctx)
		s.say("restart", "", "running again")
	}
	s.await(invoice, action.StateCompleted)

	s.scene("An undo is tapped in time on a phone that is offline: the mail is recalled")
	photo := s.send("photo", "Look at this!", s.now(), action.Scheduled)
	s.await(photo, action.StateCompleted)
	s.undo("photo", photo.IssuedAt.Add(moment), action.Compensating)
	s.await(photo, action.StateCompensated)

	s.scene("The history of that last mail")
	s.history("photo")

	got, want := a.inbox.Texts(), []string{"Lunch at noon?", "See you on Tuesday", "Report attached", "Invoice 42"}
	s.check(slices.Equal(got, want), "the inbox has %q, not %q", got, want)
	s.scene(fmt.Sprintf("The inbox has just what it should: %q", got))
	return s.err
}

// story prints each step and checks its outcome. After the first error it does nothing.
type story struct {
	*app
	ctx   context.Context
	began time.Time
	err   error
}

func (s *story) send(mailID, text string, clickedAt time.Time, want action.Outcome) action.Action {
	if s.err != nil {
		return action.Action{}
	}
	result, err := s.outbox.Send(s.ctx, mailID, Mail{Text: text}, clickedAt)
	s.err = err
	s.say("send", fmt.Sprintf("%q", text), string(result.Outcome))
	s.check(result.Outcome == want, "the send of %q is %s, not %s", mailID, result.Outcome, want)
	return result.Action
}

func (s *story) edit(mailID, text string, want action.Outcome) {
	if s.err != nil {
		return
	}
	outcome, err := s.outbox.Edit(s.ctx, mailID, text)
	s.err = err
	s.say("edit", fmt.Sprintf("%q", text), string(outcome))
	s.check(outcome == want, "the edit of %q is %s, not %s", mailID, outcome, want)
}

func (s *story) undo(mailID string, clickedAt time.Time, want action.Outcome) {
	if s.err != nil {
		return
	}
	outcome, err := s.outbox.Undo(s.ctx, mailID, clickedAt)
	s.err = err
	s.say("undo", fmt.Sprintf("clicked at %.1fs", clickedAt.Sub(s.began).Seconds()), string(outcome))
	s.check(outcome == want, "the undo of %q is %s, not %s", mailID, outcome, want)
}

func (s *story) await(send action.Action, want action.State) {
	if s.err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	state, messageID, err := s.outbox.Await(ctx, send)
	s.err = err
	s.check(state == want, "mail %q is %s, not %s", send.Key, state, want)
	s.check(messageID != "", "mail %q has no message id", send.Key)
	if state == action.StateCompensated {
		s.say("inbox", "recalled "+messageID, string(state))
	} else {
		s.say("inbox", "arrives as "+messageID, string(state))
	}
}

func (s *story) history(mailID string) {
	if s.err != nil {
		return
	}
	timeline, err := s.outbox.sends.Timeline(s.ctx, mailID)
	s.err = err
	for _, event := range timeline.Events {
		fmt.Printf("  %4.1fs  %s\n", event.At.Sub(s.began).Seconds(), event.Type)
	}
}

func (s *story) scene(title string) {
	if s.err == nil {
		fmt.Printf("\n%s\n", title)
	}
}

func (s *story) say(step, detail, outcome string) {
	if s.err == nil {
		fmt.Printf("  %4.1fs  %-7s %-28s → %s\n", s.now().Sub(s.began).Seconds(), step, detail, outcome)
	}
}

func (s *story) check(holds bool, format string, args ...any) {
	if s.err == nil && !holds {
		s.err = fmt.Errorf(format, args...)
	}
}
