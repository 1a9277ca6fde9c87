package encryption_test

import (
	"context"
	"os"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/encryption"
	"github.com/unless/unless/scheduler"
)

func Example() {
	open := func(ctx context.Context, js jetstream.JetStream) (*scheduler.Scheduler, error) {
		keys, err := encryption.ParseKeys(os.Getenv("UNLESS_ENCRYPTION_KEYS"))
		if err != nil {
			return nil, err
		}
		codec, err := encryption.NewAESGCM(keys...)
		if err != nil {
			return nil, err
		}
		return scheduler.New(ctx, js, scheduler.Config{Codec: codec})
	}
	_ = open
}
