package broker

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/retry"
)

func TestAStreamBetweenLeadersIsNamedAndWaitedFor(t *testing.T) {
	err := checkLed(&jetstream.StreamInfo{Config: jetstream.StreamConfig{Name: "LOG_1"}, Cluster: &jetstream.ClusterInfo{}})
	if !retry.Transient(err) || err.Error() != "stream LOG_1 has no leader" {
		t.Errorf("got %v, want a transient error that names the stream", err)
	}
}
