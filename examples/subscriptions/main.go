// Subscriptions is a trial that converts unless it is cancelled, a bill every month unless that
// month is skipped, and a reminder unless the bill is paid. The months pass on fake time.
//
//	go run ./examples/subscriptions   tells the story, and checks it
//
// The code to copy is in billing.go.
package main

import (
	"time"

	"github.com/unless/unless/examples/internal/demo/faketime"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func main() {
	faketime.Main(schedulertest.Config{Start: day(time.January, 17), Scheduler: scheduler.Config{Shards: 1}}, tellStory)
}
