//go:build fault && linux

package fault

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go"
)

// traceOfAClient is how a server's trace names the kind of a client's connection.
const traceOfAClient = 0

// holder returns the name of the connection that holds one of a shard's leases: "lease" is the timekeeper's.
func (c *cluster) holder(ctx context.Context, lease string, shard int) (string, error) {
	subject := c.names.Subject("lease")
	if lease != "lease" {
		subject = c.names.Subject("lease", lease)
	}
	return persist(ctx, func(ctx context.Context) (string, error) {
		control, err := c.js.KeyValue(ctx, c.names.StreamName("CONTROL"))
		if err != nil {
			return "", err
		}
		entry, err := control.Get(ctx, fmt.Sprint(lease, ".", shard))
		if err != nil {
			return "", err
		}
		return c.subscriber(ctx, subject+".alive."+string(entry.Value()))
	})
}

// subscriber returns the name of the connection that listens to a subject. It has the servers trace a message there.
func (c *cluster) subscriber(ctx context.Context, subject string) (string, error) {
	conn := c.js.Conn()
	traces, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return "", err
	}
	defer func() { _ = traces.Unsubscribe() }()
	header := nats.Header{"Nats-Trace-Dest": {traces.Subject}, "Nats-Trace-Only": {"true"}}
	if err := conn.PublishMsg(&nats.Msg{Subject: subject, Header: header}); err != nil {
		return "", err
	}
	for {
		msg, err := traces.NextMsgWithContext(ctx)
		if err != nil {
			return "", fmt.Errorf("no one listens to %s: %w", subject, err)
		}
		var trace struct {
			Events []struct {
				Type, Name string
				Kind       int
			}
		}
		if err := json.Unmarshal(msg.Data, &trace); err != nil {
			return "", err
		}
		for _, event := range trace.Events {
			if event.Type == "eg" && event.Kind == traceOfAClient {
				return event.Name, nil
			}
		}
	}
}
