//go:build browser

package server

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// TestPictureForTheManual saves manual-desktop-light.png, which is docs/dashboard.png.
func TestPictureForTheManual(t *testing.T) {
	if *screenshots == "" {
		t.Skip("this only makes a picture, and needs -screenshots")
	}
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleWith("close-order", nil)
	r.handleWith("send-reminder", nil, scheduler.Rate(10, time.Minute))
	r.handleWith("charge-renewal", errors.New("503 Service Unavailable"), scheduler.MaxAttempts(1))
	r.scheduleSpread("close-order", "order-", 200, 45*time.Second)
	r.scheduleSpread("send-reminder", "booking-", 200, 13*time.Minute)
	for minute := range 60 {
		switch minute {
		case 14, 54:
			r.scheduleSpread("send-reminder", fmt.Sprint("class-", minute, "-"), 45+minute, 0)
		case 52:
			r.scheduleSpread("charge-renewal", "plan-", 80, 20*time.Second)
		}
		r.Advance(time.Minute)
		// A minute in which the server has not read the stats is drawn as unknown.
		get[wire.Stats](r, "/v1/stats")
	}
	b := newBrowser(t)
	b.open(r.url)
	b.see(".attention", "charge-renewal")
	b.click("[data-key=send-reminder] .disclose")
	b.see(".kind-details", "Lateness")
	b.look("manual")
}
