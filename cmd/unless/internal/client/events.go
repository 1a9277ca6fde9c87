package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/unless/unless/internal/wire"
)

const maxEventBytes = 1 << 20

// Stream is one connection to the server's events.
type Stream struct {
	// Cursor resumes after the last event that Next returned.
	Cursor string
	body   io.Closer
	lines  *bufio.Scanner
}

// Events opens the stream after a cursor, or else at the present.
func (c *Client) Events(ctx context.Context, filter url.Values, cursor string) (*Stream, error) {
	query := url.Values{}
	maps.Copy(query, filter)
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	body, err := c.open(ctx, http.MethodGet, "v1/events", query, nil, "text/event-stream")
	if err != nil {
		return nil, err
	}
	return newStream(body, cursor), nil
}

func newStream(body io.ReadCloser, cursor string) *Stream {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEventBytes)
	// A line that a broken connection cut short is dropped, not returned.
	lines.Split(func(data []byte, _ bool) (int, []byte, error) { return bufio.ScanLines(data, false) })
	return &Stream{Cursor: cursor, body: body, lines: lines}
}

// Next waits for an event. When the stream ends, the error is [ErrNoAnswer].
func (s *Stream) Next() (event wire.StreamEvent, err error) {
	var id, name, data string
	for s.lines.Scan() && len(data) <= maxEventBytes {
		field, value, _ := strings.Cut(s.lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case field == "id":
			id = value
		case field == "event":
			name = value
		case field == "data":
			data += value + "\n"
		case s.lines.Text() == "":
			s.Cursor = cmp.Or(id, s.Cursor)
			if data != "" && name == "" {
				if err := json.Unmarshal([]byte(data), &event); err != nil {
					return event, fmt.Errorf("%w: an event is other JSON: %w", ErrNotUnless, err)
				}
				return event, nil
			}
			id, name, data = "", "", ""
		}
	}
	return event, fmt.Errorf("%w: the stream of events ended", ErrNoAnswer)
}

// Close ends the connection.
func (s *Stream) Close() error { return s.body.Close() }
