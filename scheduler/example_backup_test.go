package scheduler_test

import (
	"context"
	"log"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/scheduler"
)

func ExampleRestore() {
	ctx := context.Background()
	var js jetstream.JetStream // From embedded.Start, or from a connection to NATS.
	var config scheduler.Config

	if _, err := scheduler.Restore(ctx, js, "move.unless", config); err != nil {
		log.Fatal(err)
	}
	s, err := scheduler.New(ctx, js, config)
	if err != nil {
		log.Fatal(err)
	}
	info, err := s.Backup(ctx, "nightly.unless", scheduler.BackupOptions{})
	if err != nil {
		log.Fatal(err)
	}
	log.Print("the backup has all commands up to ", info.TakenAt)
}
