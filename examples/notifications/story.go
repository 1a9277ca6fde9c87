package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/unless/unless/schedulertest"
)

const (
	subscribers = 20
	resets      = 6
)

var (
	// In early March, London's clocks show UTC, and New York's are five hours behind.
	ada = User{Name: "ada", Zone: "Europe/London"}
	bob = User{Name: "bob", Zone: "America/New_York"}
)

func march(day, hour, minute int) time.Time {
	return time.Date(2030, time.March, day, hour, minute, 0, 0, time.UTC)
}

type story struct {
	env      *schedulertest.Env
	mailer   *Mailer
	notifier *Notifier
	seen     int
}

func tellStory(ctx context.Context, env *schedulertest.Env) (err error) {
	s := &story{env: env, mailer: &Mailer{now: env.Now}}
	if s.notifier, err = NewNotifier(env.Scheduler(), s.mailer); err != nil {
		return err
	}
	fmt.Println("A marketplace mails ada in London and bob in New York. Times are in UTC.")
	for _, scene := range []func(context.Context) error{s.digest, s.quietHours, s.passwordReset, s.abandonedCart} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	fmt.Println("\nEveryone got just what they should")
	return nil
}

func (s *story) digest(ctx context.Context) error {
	fmt.Println("\nComments come as one mail, without the one that was deleted")
	for i, text := range []string{"Is it still for sale?", "What a rip-off", "I can collect it today"} {
		id := fmt.Sprint("comment-", i+1)
		if err := s.notifier.Commented(ctx, ada, id, text); err != nil {
			return err
		}
		s.say("%s for ada: %s", id, text)
		s.env.Advance(5 * time.Minute)
	}
	mailed, err := s.notifier.CommentDeleted(ctx, ada, "comment-2")
	if err != nil {
		return err
	}
	if mailed {
		return errors.New("a comment that was deleted in time is still mailed")
	}
	s.say("comment-2 is deleted, and will not be mailed")
	return s.expect(march(4, 22, 0), "to ada: new comments: Is it still for sale? / I can collect it today")
}

func (s *story) quietHours(ctx context.Context) error {
	fmt.Println("\nAn offer waits until the user's morning")
	for _, user := range []User{ada, bob} {
		due, err := s.notifier.Offer(ctx, user, "Spring sale")
		if err != nil {
			return err
		}
		s.say("an offer for %s in %s is due on %s", user.Name, user.Zone, due.UTC().Format("2 Jan at 15:04"))
	}
	return errors.Join(
		s.expect(march(5, 7, 59), "to bob: Spring sale"),
		s.expect(march(5, 12, 0), "to ada: Spring sale"),
	)
}

func (s *story) passwordReset(ctx context.Context) error {
	fmt.Println("\nPassword resets pass the marketing, at a provider that takes one mail a second")
	for i := range subscribers {
		if _, err := s.notifier.Offer(ctx, User{fmt.Sprint("subscriber-", i), "UTC"}, "New this week"); err != nil {
			return err
		}
	}
	s.say("%d offers are due", subscribers)
	s.env.Advance(3 * time.Second)
	for i := range resets {
		if err := s.notifier.ResetPassword(ctx, User{Name: fmt.Sprint("customer-", i)}); err != nil {
			return err
		}
	}
	s.say("%d customers have forgotten their passwords", resets)
	// With equal priorities, the two kinds would take turns. An offer may hold the next turn, and gets one in 20.
	limit := s.env.Now().Add((resets + 2) * time.Second)

	mails := s.until(march(5, 14, 0))
	if len(mails) != subscribers+resets {
		return fmt.Errorf("%d mails went out, not %d", len(mails), subscribers+resets)
	}
	for i, m := range mails {
		isReset := strings.HasPrefix(m.to, "customer-")
		if isReset && m.at.After(limit) {
			return fmt.Errorf("the reset for %s waited behind the offers", m.to)
		}
		if isReset || i == len(mails)-1 {
			sayAt(m.at, fmt.Sprintf("mail %2d of %d, %s", i+1, len(mails), m))
		}
	}
	return nil
}

func (s *story) abandonedCart(ctx context.Context) error {
	fmt.Println("\nAn abandoned cart brings reminders after 1, 24 and 72 hours, until it is checked out")
	if err := s.notifier.CartChanged(ctx, ada); err != nil {
		return err
	}
	s.say("ada puts a lamp in her cart")
	err := s.expect(march(7, 9, 0), "to ada: You left something in your cart", "to ada: Your cart is still here")
	if err != nil {
		return err
	}
	if err := s.notifier.CheckedOut(ctx, ada); err != nil {
		return err
	}
	s.say("ada checks out, so the third reminder never goes")
	return s.expect(march(12, 0, 0))
}

// until lets time pass, and returns the mails that went out meanwhile.
func (s *story) until(end time.Time) []mail {
	s.env.Advance(end.Sub(s.env.Now()))
	mails := s.mailer.sent()[s.seen:]
	s.seen += len(mails)
	return mails
}

// expect lets time pass, and checks that the wanted mails go out, and no others.
func (s *story) expect(end time.Time, want ...string) error {
	var got []string
	for _, m := range s.until(end) {
		got = append(got, m.String())
		sayAt(m.at, m.String())
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("by %s the new mails are %q, not %q", end.Format(time.DateTime), got, want)
	}
	return nil
}

func (s *story) say(format string, args ...any) { sayAt(s.env.Now(), fmt.Sprintf(format, args...)) }

func sayAt(at time.Time, line string) { fmt.Printf("  %s  %s\n", at.Format("_2 Jan 15:04:05"), line) }
