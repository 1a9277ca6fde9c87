package main

import (
	"context"

	"github.com/unless/unless/scheduler"
)

type Hold struct {
	Seat string `json:"seat"`
}

// defineExpiry declares the kind "expire", whose handler releases a seat.
func defineExpiry(s *scheduler.Scheduler, release func(seat string)) (*scheduler.Kind[Hold], error) {
	expire, err := scheduler.Define[Hold](s, "expire")
	if err != nil {
		return nil, err
	}
	return expire, expire.Handle(func(_ context.Context, job *scheduler.Job[Hold]) error {
		release(job.Payload.Seat)
		return nil
	})
}
