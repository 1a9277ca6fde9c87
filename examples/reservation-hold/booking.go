package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/unless/unless/scheduler"
)

// bookingRate is how many requests a second the booking API takes.
const bookingRate = 20

// BookingClient calls the booking API.
type BookingClient struct{ URL string }

// Release gives a seat back. After a 429 the action is snoozed, which uses up no attempt.
func (c *BookingClient) Release(ctx context.Context, idempotencyKey string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/releases/"+url.PathEscape(idempotencyKey), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusTooManyRequests:
		return scheduler.Snooze(time.Second)
	default:
		return fmt.Errorf("the booking API answered %s", response.Status)
	}
}

// bookingAPI stands in for another company's service, which has a rate limit.
type bookingAPI struct {
	limit             *rate.Limiter
	accepted, refused atomic.Int64
}

// newBookingAPI lets three requests come together, as networks do not keep them evenly spaced.
func newBookingAPI() *bookingAPI { return &bookingAPI{limit: rate.NewLimiter(bookingRate, 3)} }

func (api *bookingAPI) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if !api.limit.Allow() {
		api.refused.Add(1)
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	api.accepted.Add(1)
	w.WriteHeader(http.StatusNoContent)
}
