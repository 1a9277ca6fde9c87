package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/unless/unless/schedulertest"
)

const cityPatients = 30

func march(day, hour int) time.Time { return time.Date(2030, time.March, day, hour, 0, 0, 0, time.UTC) }

type story struct {
	env       *schedulertest.Env
	provider  *Provider
	reminders *Reminders
	seen      int
}

func tellStory(ctx context.Context, env *schedulertest.Env) (err error) {
	s := &story{env: env, provider: &Provider{now: env.Now}}
	if s.reminders, err = NewReminders(env.Scheduler(), s.provider); err != nil {
		return err
	}
	fmt.Println("A patient gets a reminder the day before an appointment, and a survey after it. The provider takes one text a second.")
	for _, scene := range []func(context.Context) error{s.busyMorning, s.move, s.erase} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	texts := s.provider.sent()
	for i := 1; i < len(texts); i++ {
		if gap := texts[i].at.Sub(texts[i-1].at); gap < time.Second {
			return fmt.Errorf("the provider got two texts %s apart", gap)
		}
	}
	fmt.Println("\nEvery patient got just what they should, and the provider never more than it takes")
	return nil
}

func (s *story) busyMorning(ctx context.Context) error {
	fmt.Println("\nA busy clinic does not hold the quiet ones back")
	for i := range cityPatients {
		if err := s.reminders.Book(ctx, Appointment{"city", fmt.Sprint(i), fmt.Sprint("patient-", i), march(5, 9)}); err != nil {
			return err
		}
	}
	s.say(s.env.Now(), fmt.Sprintf("city books %d patients for 5 Mar at 09:00", cityPatients))
	// These two fall due when the city's reminders are already waiting for the provider.
	quietAt := march(5, 9).Add(5 * time.Second)
	if err := s.book(ctx, Appointment{"village", "1", "ada", quietAt}, Appointment{"harbour", "1", "bob", quietAt}); err != nil {
		return err
	}

	texts := s.until(march(4, 10))
	if len(texts) != cityPatients+2 {
		return fmt.Errorf("%d reminders went out, not %d", len(texts), cityPatients+2)
	}
	for i, t := range texts {
		late := t.at.Sub(quietAt.Add(-notice))
		switch {
		case t.from != "city" && late > 5*time.Second:
			return fmt.Errorf("the reminder from %s waited %s behind the city's", t.from, late)
		case t.from != "city", i == 0, i == len(texts)-1:
			s.say(t.at, fmt.Sprintf("text %2d of %d, %s", i+1, len(texts), t))
		}
	}
	if surveys := s.until(march(6, 8)); len(surveys) != len(texts) {
		return fmt.Errorf("%d surveys went out, not %d", len(surveys), len(texts))
	}
	s.say(s.env.Now(), fmt.Sprintf("all %d have had their survey too", len(texts)))
	return nil
}

func (s *story) move(ctx context.Context) error {
	fmt.Println("\nAn appointment is moved, and its texts move with it")
	if err := s.book(ctx, Appointment{"village", "2", "ada", march(12, 10)}, Appointment{"village", "2", "ada", march(14, 15)}); err != nil {
		return err
	}
	return errors.Join(
		s.expect(march(13, 14)),
		s.expect(march(15, 8), "village to ada: see you on 14 Mar at 15:00", "village to ada: how was your visit?"),
	)
}

func (s *story) erase(ctx context.Context) error {
	fmt.Println("\nA patient is erased, and another clinic's patient of the same name is not")
	err := s.book(ctx,
		Appointment{"harbour", "2", "eve", march(20, 9)}, Appointment{"harbour", "3", "eve", march(27, 9)}, Appointment{"village", "3", "eve", march(21, 9)})
	if err != nil {
		return err
	}
	if err := s.wantHeld(ctx, "harbour", "eve", 4); err != nil {
		return err
	}
	if err := s.reminders.Erase(ctx, "harbour", "eve"); err != nil {
		return err
	}
	s.say(s.env.Now(), "harbour erases eve")
	return errors.Join(
		s.wantHeld(ctx, "harbour", "eve", 0),
		s.expect(march(31, 8), "village to eve: see you on 21 Mar at 09:00", "village to eve: how was your visit?"),
	)
}

func (s *story) book(ctx context.Context, appointments ...Appointment) error {
	for _, a := range appointments {
		s.env.Advance(time.Minute)
		if err := s.reminders.Book(ctx, a); err != nil {
			return err
		}
		s.say(s.env.Now(), fmt.Sprintf("%s books %s for %s, as appointment %s", a.Clinic, a.Patient, a.At.Format("2 Jan at 15:04"), a.ID))
	}
	return nil
}

func (s *story) wantHeld(ctx context.Context, clinic, patient string, want int) error {
	held, err := s.reminders.Held(ctx, clinic, patient)
	if err != nil {
		return err
	}
	s.say(s.env.Now(), fmt.Sprintf("%s has %d texts for %s", clinic, len(held), patient))
	if len(held) != want {
		return fmt.Errorf("%s has %d texts for %s, not %d", clinic, len(held), patient, want)
	}
	return nil
}

// until lets time pass, and returns the texts that went out meanwhile.
func (s *story) until(end time.Time) []text {
	s.env.Advance(end.Sub(s.env.Now()))
	texts := s.provider.sent()[s.seen:]
	s.seen += len(texts)
	return texts
}

// expect lets time pass, and checks that the wanted texts go out, and no others.
func (s *story) expect(end time.Time, want ...string) error {
	var got []string
	for _, t := range s.until(end) {
		got = append(got, t.String())
		s.say(t.at, t.String())
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("by %s the new texts are %q, not %q", end.Format(time.DateTime), got, want)
	}
	return nil
}

func (s *story) say(at time.Time, line string) {
	fmt.Printf("  %s  %s\n", at.Format("_2 Jan 15:04:05"), line)
}
