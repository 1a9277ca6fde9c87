package server

import (
	"context"
	"net/http"
	"time"

	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

const (
	maxBackups = 4
	// backupStall is how long a client may take nothing of a backup. The whole download has no limit.
	backupStall = 10 * time.Minute
)

func (s *Server) serveBackup(w http.ResponseWriter, r *http.Request) error {
	var request wire.BackupRequest
	if err := readBody(w, r, wire.MaxBodyBytes, &request); err != nil {
		return err
	}
	bodyShareOf(r).release()
	if s.streaming.Err() != nil {
		return unavailable("the server is stopping; ask again once it is back, or ask another")
	}
	if !s.backups.TryAcquire(1) {
		return unavailable("%d backups are under way, which is the limit; try again later", maxBackups)
	}
	defer s.backups.Release(1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.streaming, cancel)()

	to := &download{w: w}
	options := scheduler.BackupOptions{Final: request.Final, Wait: time.Duration(request.Wait)}
	_, err := s.scheduler.BackupTo(ctx, to, options)
	if err == nil || !to.begun {
		return err
	}
	s.logger.WarnContext(ctx, "a backup was cut short", "error", err)
	// The backup itself says why. This also tells a client that does not read it, such as curl.
	cutOff(w)
	return nil
}

// cutOff keeps the end of an answer from being written, so the client sees a broken connection.
func cutOff(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
}

// download begins the answer with its first write, so that an earlier error can still be a problem.
type download struct {
	w     http.ResponseWriter
	begun bool
}

func (d *download) Write(data []byte) (int, error) {
	if !d.begun {
		d.begun = true
		d.w.Header().Set("Content-Type", wire.BackupType)
		d.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(d.w)
	_ = control.SetWriteDeadline(time.Now().Add(backupStall))
	n, err := d.w.Write(data)
	if err == nil {
		_ = control.Flush() // A writer that cannot flush sends it later.
	}
	return n, err
}
