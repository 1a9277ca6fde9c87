package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/unless/unless/scheduler"
)

// campaign lets many holds expire at the same instant, and watches them drain.
func campaign(ctx context.Context, s *scheduler.Scheduler, holds *Holds, api *bookingAPI, count int) error {
	ideal := time.Duration(count) * time.Second / bookingRate
	fmt.Printf("\nNow %d holds expire at once. At %d a second, they need %.0fs.\n\n", count, bookingRate, ideal.Seconds())
	ctx, cancel := context.WithTimeout(ctx, 2*ideal+time.Minute)
	defer cancel()
	acceptedBefore, refusedBefore := api.accepted.Load(), api.refused.Load()

	// This leaves time to make them all.
	expiry := s.Now().Add(time.Second + time.Duration(count)*2*time.Millisecond)
	for n := range count {
		if _, err := holds.Hold(ctx, fmt.Sprint("sale-", n), expiry); err != nil {
			return err
		}
	}

	for released := 0; released < count; {
		time.Sleep(100 * time.Millisecond)
		err := holds.db.QueryRowContext(ctx, `SELECT count(*) FROM holds WHERE id LIKE 'sale-%' AND status = 'released'`).Scan(&released)
		if err != nil {
			return fmt.Errorf("%d of %d holds are released: %w", released, count, err)
		}
		showProgress(released, count, s.Now().Sub(expiry))
	}
	took := s.Now().Sub(expiry)
	fmt.Printf("\n\nReleased %d holds in %.1fs (%.1f a second). Answers of 429: %d.\n",
		count, took.Seconds(), float64(count)/took.Seconds(), api.refused.Load()-refusedBefore)
	if calls := api.accepted.Load() - acceptedBefore; calls != int64(count) {
		return fmt.Errorf("the booking API released %d seats, not %d", calls, count)
	}
	return nil
}

func showProgress(released, count int, sinceExpiry time.Duration) {
	const width = 30
	state := fmt.Sprintf("%ds left", (count-released)/bookingRate)
	if sinceExpiry < 0 {
		state = fmt.Sprintf("they expire in %.0fs", -sinceExpiry.Seconds())
	}
	fmt.Printf("\r  [%-*s] %d/%d  %-20s", width, strings.Repeat("=", width*released/count), released, count, state)
}
