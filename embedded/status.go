package embedded

import (
	"errors"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A scheduler asks the broker on these subjects for what JetStream's API does not tell. An empty answer means that all is well.
const (
	faultSubject = "unless.$broker.fault"
	// These are followed by a node's name.
	alonePrefix  = "unless.$broker.alone."
	behindPrefix = "unless.$broker.behind."
)

func (b *Broker) answerQuestions() error {
	if b.node == nil {
		_, err := b.conn.Subscribe(faultSubject, b.tellFault)
		return err
	}
	_, aloneErr := b.conn.Subscribe(alonePrefix+b.node.name(), b.tellIfAlone)
	_, behindErr := b.conn.Subscribe(behindPrefix+b.node.name(), b.tellWhyBehind)
	return errors.Join(aloneErr, behindErr)
}

// tellIfAlone knows at once what the streams' leaders take many seconds to notice.
func (b *Broker) tellIfAlone(ask *nats.Msg) {
	why := ""
	if missing := b.node.missingPeers(b.server); len(missing) == clusterSize-1 {
		why = "it reaches neither " + strings.Join(missing, " nor ") + ", and a cluster needs two of its three nodes"
	}
	_ = ask.Respond([]byte(why))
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
