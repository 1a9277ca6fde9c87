package broker

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestASlowAnswerDoesNotUndoALaterChangeOfTheSettings(t *testing.T) {
	var s Namespace
	start := time.Now()
	for _, step := range []struct {
		stored     string
		asOf, want time.Duration
	}{{"1h", 0, time.Hour}, {"2h", 2, 2 * time.Hour}, {"1h", 1, 2 * time.Hour}, {"3h", 3, 3 * time.Hour}} {
		s.adopt(jetstream.StreamConfig{Replicas: 1, Metadata: map[string]string{"unless.shards": "1", "unless.retention": step.stored}}, start.Add(step.asOf))
		if got := s.Retention(); got != step.want {
			t.Fatalf("after %+v the retention is %s", step, got)
		}
	}
}
