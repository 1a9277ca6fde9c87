package snapshot

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/backupfile"
)

// The broker sends a window of chunks, and another chunk for each that is acknowledged. It gives up if it can send
// none for 5 seconds. So while the reader is slow, a chunk is still taken now and then, up to a bound.
const (
	chunkBytes   = 32 << 10
	windowChunks = 32
	keepAlive    = 2 * time.Second
	// spareChunks are enough for a reader that stalls for 10 minutes.
	spareChunks = 300
)

// Read calls each with the messages that a stream has now. The message is valid only during the call.
func (a API) Read(ctx context.Context, stream string, each func(*backupfile.Message) error) error {
	inbox := a.Conn.NewInbox()
	sub, err := a.Conn.SubscribeSync(inbox)
	if err != nil {
		return err
	}
	defer func() { _ = sub.Unsubscribe() }()
	request := map[string]any{
		"deliver_subject": inbox, "no_consumers": true,
		"chunk_size": chunkBytes, "window_size": chunkBytes * windowChunks,
	}
	if _, err := a.start(ctx, "SNAPSHOT", stream, request); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	queue := &chunks{waiting: make(chan []byte, windowChunks+spareChunks), taken: make(chan struct{}, 1)}
	go func() {
		defer close(queue.waiting)
		queue.err = queue.receive(ctx, sub)
	}()
	defer func() {
		cancel()
		for range queue.waiting {
			continue
		}
	}()
	return decode(bufio.NewReader(s2.NewReader(queue)), each)
}

func decode(from *bufio.Reader, each func(*backupfile.Message) error) error {
	start := make([]byte, len(signature))
	if _, err := io.ReadFull(from, start); err != nil {
		return err
	}
	if string(start) != signature {
		return errors.New("the broker's snapshots have a form that this release does not know")
	}
	var message backupfile.Message
	for {
		err := message.Decode(from)
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the broker's snapshot was cut short")
		case err != nil:
			return err
		case message.Seq != 0:
			if err := each(&message); err != nil {
				return err
			}
		case message.Subject == "":
			// The broker is still to send the end of its last chunk.
			_, err := io.Copy(io.Discard, from)
			return err
		}
	}
}

// chunks is the queue between the broker and a reader.
type chunks struct {
	waiting chan []byte
	// taken says that the reader has made room.
	taken chan struct{}
	// err is set before waiting is closed.
	err     error
	current []byte
}

func (c *chunks) Read(to []byte) (int, error) {
	if len(c.current) == 0 {
		next, open := <-c.waiting
		if !open {
			return 0, c.err
		}
		c.current = next
		select {
		case c.taken <- struct{}{}:
		default:
		}
	}
	n := copy(to, c.current)
	c.current = c.current[n:]
	return n, nil
}

// receive returns [io.EOF] at the snapshot's end.
func (c *chunks) receive(ctx context.Context, sub *nats.Subscription) error {
	for number := 1; ; number++ {
		chunk, err := nextChunk(ctx, sub)
		if err != nil {
			return err
		}
		if chunk.Reply != "" && !strings.HasSuffix(chunk.Reply, "."+strconv.Itoa(number)) {
			return errors.New("a part of the broker's snapshot was lost on the way")
		}
		select {
		case c.waiting <- chunk.Data:
		case <-ctx.Done():
			return ctx.Err()
		}
		if chunk.Reply == "" {
			continue // The last chunk takes no answer.
		}
		c.awaitRoom(ctx)
		if err := chunk.Respond(nil); err != nil {
			return err
		}
	}
}

func (c *chunks) awaitRoom(ctx context.Context) {
	timer := time.NewTimer(keepAlive)
	defer timer.Stop()
	for len(c.waiting) > windowChunks {
		select {
		case <-c.taken:
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func nextChunk(ctx context.Context, sub *nats.Subscription) (*nats.Msg, error) {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	chunk, err := sub.NextMsgWithContext(brief)
	if err != nil {
		return nil, fmt.Errorf("wait for the broker's snapshot: %w", err)
	}
	if len(chunk.Data) > 0 {
		return chunk, nil
	}
	if status := chunk.Header.Get("Status"); status != "" && status != "204" {
		return nil, fmt.Errorf("the broker gave up its snapshot: %s", chunk.Header.Get("Description"))
	}
	return nil, io.EOF
}
