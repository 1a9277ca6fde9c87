// Appointments sends the reminders of several clinics through one provider, which takes one text a
// second. A busy clinic does not hold a quiet one back, and a patient can be erased. The days pass on fake time.
//
//	go run ./examples/appointments   tells the story, and checks it
//
// The code to copy is in reminders.go.
package main

import (
	"github.com/unless/unless/examples/internal/demo/faketime"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

func main() {
	faketime.Main(schedulertest.Config{Start: march(1, 8), Scheduler: scheduler.Config{Shards: 1}}, tellStory)
}
