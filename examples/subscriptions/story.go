package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/schedulertest"
)

func day(month time.Month, n int) time.Time { return time.Date(2030, month, n, 9, 0, 0, 0, time.UTC) }

func tellStory(ctx context.Context, env *schedulertest.Env) error {
	s := &story{env: env}
	b, err := NewBilling(env.Scheduler(), &s.mailer)
	if err != nil {
		return err
	}
	fmt.Println("A trial lasts 14 days. Then there is an invoice each month, and a reminder unless it is paid in 7 days.")

	s.scene("Two trials begin, and one is cancelled in time")
	s.step("ada", "starts a trial", action.Scheduled)(b.StartTrial(ctx, "ada", Plan{Cents: 900}))
	s.step("bob", "starts a trial", action.Scheduled)(b.StartTrial(ctx, "bob", Plan{Cents: 900}))
	s.until(day(time.January, 30))
	s.step("bob", "cancels", action.Cancelled)(b.Cancel(ctx, "bob", env.Now()))

	s.scene("The other converts on the 31st, and its first invoice is paid")
	s.until(day(time.January, 31), "ada: invoice ada-2030-01-31 for 900 cents")
	s.until(day(time.February, 2))
	s.step("ada", "pays", action.Cancelled)(b.Paid(ctx, "ada-2030-01-31"))

	s.scene("February has no 31st, so its last day counts")
	s.until(day(time.February, 28), "ada: invoice ada-2030-02-28 for 900 cents")
	s.step("ada", "pays", action.Cancelled)(b.Paid(ctx, "ada-2030-02-28"))

	s.scene("A month is skipped well ahead, but not one that is billed already")
	s.step("ada", "skips April", action.Cancelled)(b.SkipMonth(ctx, "ada", day(time.April, 30)))
	s.step("ada", "skips February", action.TooLate)(b.SkipMonth(ctx, "ada", day(time.February, 28)))

	s.scene("March is back on the 31st. Its invoice is not paid in time")
	s.until(day(time.March, 31), "ada: invoice ada-2030-03-31 for 900 cents")
	s.until(day(time.April, 7), "ada: reminder of ada-2030-03-31")

	s.scene("April has no invoice, and May has one")
	s.until(day(time.May, 31), "ada: invoice ada-2030-05-31 for 900 cents")
	s.step("ada", "pays", action.Cancelled)(b.Paid(ctx, "ada-2030-05-31"))

	s.scene("The subscription is cancelled, and nothing follows")
	s.until(day(time.June, 10))
	s.step("ada", "cancels", action.Cancelled)(b.Cancel(ctx, "ada", env.Now()))
	s.until(day(time.August, 1))

	s.scene("Every customer got just what they should")
	return s.err
}

// story prints each step and checks its outcome. After the first error it prints nothing, and time stands still.
type story struct {
	env    *schedulertest.Env
	mailer Mailer
	seen   int
	err    error
}

// step returns the function that takes the answer to a customer's command.
func (s *story) step(customer, does string, want action.Outcome) func(action.Outcome, error) {
	return func(outcome action.Outcome, err error) {
		if s.err != nil {
			return
		}
		s.err = err
		s.say(fmt.Sprintf("%s %-16s → %s", customer, does, outcome))
		if s.err == nil && outcome != want {
			s.err = fmt.Errorf("%s %s: the outcome is %s, not %s", customer, does, outcome, want)
		}
	}
}

// until lets time pass, and checks that the wanted mails go out at its very end, and no others at all.
func (s *story) until(end time.Time, want ...string) {
	s.advance(end.Add(-time.Second), nil)
	s.advance(end, want)
}

func (s *story) advance(to time.Time, want []string) {
	if s.err != nil {
		return
	}
	s.env.Advance(to.Sub(s.env.Now()))
	var got []string
	for _, mail := range s.mailer.sent()[s.seen:] {
		got = append(got, mail.to+": "+mail.text)
		s.say("mail to " + mail.to + ": " + mail.text)
	}
	s.seen += len(got)
	if !slices.Equal(got, want) {
		s.err = fmt.Errorf("by %s the new mails are %q, not %q", to.Format(time.DateTime), got, want)
	}
}

func (s *story) scene(title string) {
	if s.err == nil {
		fmt.Printf("\n%s\n", title)
	}
}

func (s *story) say(text string) {
	if s.err == nil {
		fmt.Printf("  %s  %s\n", s.env.Now().Format("_2 Jan"), text)
	}
}
