package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/scheduler"
)

const holdFor = 2 * time.Second

var errDeclined = errors.New("the card was declined")

// tellStory follows four holds: one is paid for, one is extended, one expires, and one has a payment that fails.
func tellStory(ctx context.Context, s *scheduler.Scheduler, holds *Holds, api *bookingAPI) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	began := s.Now()
	// show prints a seat's row, which must have the wanted status.
	show := func(seat, what, want string) error {
		status, err := holds.Status(ctx, seat)
		if err != nil {
			return err
		}
		fmt.Printf("  %4.1fs  %s  %-36s → %s\n", s.Now().Sub(began).Seconds(), seat, what, status)
		if status != want {
			return fmt.Errorf("%s is %s, not %s", seat, status, want)
		}
		return nil
	}
	expires := func(expiry action.Action) error {
		_, err := holds.expire.Await(ctx, expiry.Key, expiry.ID)
		return errors.Join(err, show(expiry.Key, "expires", "released"))
	}

	fmt.Printf("A seat is held for %s, and then released unless it is confirmed.\n\n", holdFor)
	expiries := map[string]action.Action{}
	for _, seat := range []string{"7A", "7B", "7C", "7D"} {
		expiry, err := holds.Hold(ctx, seat, s.Now().Add(holdFor))
		if err := errors.Join(err, show(seat, "is held", "held")); err != nil {
			return err
		}
		expiries[seat] = expiry
	}
	accept := func(context.Context) error { return nil }
	if err := errors.Join(holds.Pay(ctx, "7A", accept), show("7A", "is paid for", "confirmed")); err != nil {
		return err
	}
	extended, err := holds.Extend(ctx, expiries["7B"], expiries["7B"].DueAt.Add(time.Second))
	if err := errors.Join(err, show("7B", "gets one second more", "held")); err != nil {
		return err
	}

	// This plays what a crash can cause: an expiry that is delivered twice, or was never cancelled.
	deliver := func(expiry action.Action, what, want string) error {
		return errors.Join(holds.Release(ctx, expiry.Key, expiry.DueAt, expiry.BusinessKey()), show(expiry.Key, what, want))
	}
	// The bank takes so long that 7C expires meanwhile. So would 7D, if its countdown had not stopped.
	declineSlowly := func(context.Context) error {
		return cmp.Or(errors.Join(
			show("7D", "is being paid for, slowly", "held"),
			deliver(expiries["7B"], "its old expiry is delivered anyway", "held"),
			expires(expiries["7C"]),
			show("7D", "is declined, with its time left", "held"),
		), errDeclined)
	}
	if err := holds.Pay(ctx, "7D", declineSlowly); !errors.Is(err, errDeclined) {
		return cmp.Or(err, errors.New("a declined payment has booked the seat"))
	}
	if err := errors.Join(
		deliver(expiries["7A"], "its expiry is delivered anyway", "confirmed"),
		deliver(expiries["7C"], "its expiry is delivered again", "released"),
		expires(extended),
		expires(expiries["7D"]),
	); err != nil {
		return err
	}
	if calls := api.accepted.Load(); calls != 3 {
		return fmt.Errorf("the booking API released %d seats, not 3", calls)
	}
	fmt.Printf("\nThe booking API heard once of each expiry, under keys such as\n%s\n", extended.BusinessKey())
	return nil
}
