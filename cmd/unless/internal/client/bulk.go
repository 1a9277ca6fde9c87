package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/unless/unless/internal/wire"
)

// Bulk gives a bulk command, and calls each for the lines about single actions and series, if the request asks for them.
// It returns the last report that came, also with an error. That report has no ID if the command was not begun.
func (c *Client) Bulk(
	ctx context.Context, request wire.BulkRequest, each func(wire.BulkItemLine) error,
) (last wire.BulkReport, err error) {
	body, err := wire.Marshal(request)
	if err != nil {
		return last, err
	}
	stream, err := c.open(ctx, http.MethodPost, "v1/bulk", nil, body, wire.ExportContentType)
	if err != nil {
		return last, err
	}
	defer stream.Close()
	lines := json.NewDecoder(watchedBody{stream})
	for last.Type != wire.BulkEnd {
		var line json.RawMessage
		if err := lines.Decode(&line); err != nil {
			return last, fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, inWords(err))
		}
		var item wire.BulkItemLine
		err := json.Unmarshal(line, &item)
		if err == nil && item.Type != wire.BulkItem {
			last = wire.BulkReport{}
			err = json.Unmarshal(line, &last)
		}
		if err != nil {
			return last, fmt.Errorf("%w: %s sent other JSON: %w", ErrNotUnless, c.base, err)
		}
		if item.Type == wire.BulkItem {
			if err := each(item); err != nil {
				return last, err
			}
		}
	}
	return last, nil
}
