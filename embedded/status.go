package embedded

import (
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A scheduler asks the broker on these subjects for what JetStream's API does not tell. An empty answer means that all is well.
const (
	faultSubject = "unless.$broker.fault"
	// behindPrefix is followed by a node's name.
	behindPrefix = "unless.$broker.behind."
)

func (b *Broker) answerQuestions() (err error) {
	if b.node == nil {
		_, err = b.conn.Subscribe(faultSubject, b.tellFault)
	} else {
		_, err = b.conn.Subscribe(behindPrefix+b.node.name(), b.tellWhyBehind)
	}
	return err
}

// tellFault answers why a stream has stopped storing. The server gives its writers no answer at all.
func (b *Broker) tellFault(ask *nats.Msg) {
	status := b.server.Healthz(&server.HealthzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Stream: string(ask.Data)})
	if !strings.Contains(status.Error, "write error") {
		status.Error = ""
	}
	_ = ask.Respond([]byte(status.Error))
}

// tellWhyBehind answers why the cluster could not yet rely on this node's copies, if another node were to stop.
func (b *Broker) tellWhyBehind(ask *nats.Msg) {
	why := ""
	for _, fault := range b.server.Healthz(&server.HealthzOptions{Details: true}).Errors {
		// Consumers come and go, and hold nothing that cannot be made again.
		if fault.Type != server.HealthzErrorConsumer {
			why = fault.Error
			break
		}
	}
	_ = ask.Respond([]byte(why))
}
