// Package snapshot reads a stream through the broker's snapshot, and makes a stream through its restore.
// nats.go has neither.
//
// A snapshot is an s2 stream. It has a signature, a message with the stream's state, the stream's messages, and an
// empty message as its end.
package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	signature = "NATSARC1"
	stateName = "state.json"

	// patience bounds each wait for the broker, which may have to sync many writes before it answers.
	patience = time.Minute
	// startPatience is shorter, since a request that comes during an election gets no answer at all.
	startPatience = 15 * time.Second
)

// API is the way to JetStream's API.
type API struct {
	Conn *nats.Conn
	// Prefix ends with a dot.
	Prefix string
}

// answer has the fields that are used of the answers to all requests here.
type answer struct {
	Error          *jetstream.APIError `json:"error"`
	DeliverSubject string              `json:"deliver_subject"`
}

func (a API) start(ctx context.Context, operation, stream string, request any) (answer, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return answer{}, err
	}
	return a.request(ctx, startPatience, a.Prefix+"STREAM."+operation+"."+stream, data)
}

func (a API) request(ctx context.Context, wait time.Duration, subject string, data []byte) (got answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	reply, err := a.Conn.RequestWithContext(ctx, subject, data)
	if err != nil || len(reply.Data) == 0 {
		return got, err
	}
	if err := json.Unmarshal(reply.Data, &got); err != nil {
		return got, fmt.Errorf("read the broker's answer: %w", err)
	}
	if got.Error != nil {
		return got, got.Error
	}
	return got, nil
}
