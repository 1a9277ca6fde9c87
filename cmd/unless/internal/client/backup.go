package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/unless/unless/internal/wire"
)

// backupSilence is longer than the server's waits for its broker, whose errors say more.
const backupSilence = 3 * time.Minute

var errSilent = errors.New("it was silent for 3 minutes")

// Backup returns the download of a backup. It may take any time, as long as the server keeps sending.
func (c *Client) Backup(ctx context.Context, request wire.BackupRequest) (io.ReadCloser, error) {
	body, err := wire.Marshal(request)
	if err != nil {
		return nil, err
	}
	ctx, end := context.WithCancelCause(ctx)
	answer, err := c.open(ctx, http.MethodPost, "v1/backup", nil, body, wire.BackupType)
	if err != nil {
		end(nil)
		return nil, err
	}
	return &download{answer: answer, end: end}, nil
}

type download struct {
	answer io.ReadCloser
	end    context.CancelCauseFunc
}

func (d *download) Read(to []byte) (int, error) {
	silence := time.AfterFunc(backupSilence, func() { d.end(errSilent) })
	defer silence.Stop()
	n, err := d.answer.Read(to)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: %w", ErrNoAnswer, inWords(err))
	}
	return n, err
}

func (d *download) Close() error {
	defer d.end(nil)
	return d.answer.Close()
}
