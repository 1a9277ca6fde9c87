// Notifications sends a marketplace's mail through one provider, which takes one mail a second: a digest of comments,
// offers that keep to quiet hours, a password reset that passes them, and reminders of an abandoned cart.
// The days pass on fake time.
//
//	go run ./examples/notifications   tells the story, and checks it
//
// The code to copy is in notifier.go.
package main

import (
	"github.com/unless/unless/examples/internal/demo/faketime"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func main() {
	faketime.Main(schedulertest.Config{Start: march(4, 10, 0), Scheduler: scheduler.Config{Shards: 1}}, tellStory)
}
