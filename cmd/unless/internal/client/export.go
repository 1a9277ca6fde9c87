package client

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/unless/unless/internal/wire"
)

// Export opens the lines of an export. It may take any time, but a read fails if the server falls silent.
func (c *Client) Export(ctx context.Context, kind string) (io.ReadCloser, error) {
	body, err := c.open(ctx, http.MethodGet, "v1/export", Query("kind", kind), nil, wire.ExportContentType)
	if err != nil {
		return nil, err
	}
	return watchedBody{body}, nil
}

type watchedBody struct{ io.ReadCloser }

func (b watchedBody) Read(into []byte) (int, error) {
	silence := time.AfterFunc(callTimeout, func() { _ = b.Close() })
	n, err := b.ReadCloser.Read(into)
	if !silence.Stop() {
		return n, fmt.Errorf("%w: %w", ErrNoAnswer, inWords(context.DeadlineExceeded))
	}
	return n, err
}
