//go:build browser

package testbrowser

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/unless/unless/internal/test/testkit"
)

// bidi is a connection to the driver that Firefox has built in, which speaks the W3C's WebDriver BiDi.
type bidi struct {
	conn    *websocket.Conn
	lastID  atomic.Int64
	waiting sync.Map // a command's id to the channel of its answer
	ended   chan struct{}
}

type object = map[string]any

// message is the answer to a command, or an event.
type message struct {
	ID             int64
	Error, Message string
	Result, Params json.RawMessage
}

func dial(address string, onEvent func(params json.RawMessage)) (*bidi, error) {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, address, nil) //nolint:bodyclose // The connection owns the body.
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(64 << 20) // for pictures
	b := &bidi{conn: conn, ended: make(chan struct{})}
	go b.read(onEvent)
	return b, nil
}

func (b *bidi) read(onEvent func(json.RawMessage)) {
	defer close(b.ended)
	for {
		var m message
		if wsjson.Read(context.Background(), b.conn, &m) != nil {
			return
		}
		if answer, ok := b.waiting.Load(m.ID); ok {
			answer.(chan message) <- m
		} else if m.Params != nil {
			onEvent(m.Params)
		}
	}
}

// call sends a command, and decodes its result unless that is nil.
func (b *bidi) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	id := b.lastID.Add(1)
	answer := make(chan message, 1)
	b.waiting.Store(id, answer)
	defer b.waiting.Delete(id)
	if err := wsjson.Write(ctx, b.conn, object{"id": id, "method": method, "params": params}); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", method, ctx.Err())
	case <-b.ended:
		return fmt.Errorf("%s: the browser has closed the connection", method)
	case m := <-answer:
		if m.Error != "" {
			return fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Result, result)
	}
}

func (b *bidi) close() {
	_ = b.conn.CloseNow()
	<-b.ended
}
