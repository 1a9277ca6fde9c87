package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/export"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

// maxExports is low, since each holds many records in memory.
const maxExports = 8

func (s *Server) serveExport(w http.ResponseWriter, r *http.Request) error {
	only, grant := r.URL.Query().Get("kind"), grantOf(r.Context())
	if err := input.ValidateName("kind", only); r.URL.Query().Has("kind") && err != nil {
		return err
	}
	wants := func(kind string) bool { return grant.Reaches(kind) && (only == "" || kind == only) }
	if !s.exports.TryAcquire(1) {
		return unavailable("%d exports are under way, which is the limit; try again later", maxExports)
	}
	defer s.exports.Release(1)
	header, err := s.exportHeader(r.Context(), wants)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", wire.ExportContentType)
	w.Header().Set("X-Accel-Buffering", "no")
	if r.Method == http.MethodHead {
		return nil
	}

	ctx, cancel := context.WithCancel(r.Context())
	defer context.AfterFunc(s.streaming, cancel)()
	out := &lineWriter{buffer: bufio.NewWriter(w), control: http.NewResponseController(w)}
	var beating sync.WaitGroup
	beating.Go(func() { out.keepAlive(ctx) })
	end := s.export(ctx, out, header, wants)
	cancel()
	beating.Wait()
	// A client that misses the last line knows by that that the export is not whole.
	_ = out.write(end)
	_ = out.flush("")
	return nil
}

func (s *Server) exportHeader(ctx context.Context, wants func(kind string) bool) (wire.ExportHeader, error) {
	ctx, cancel := context.WithTimeout(ctx, s.readTimeout)
	defer cancel()
	e := engine.Of(s.scheduler)
	header := wire.ExportHeader{Type: wire.LineHeader, Format: wire.ExportFormat, ExportedAt: e.Now().UTC()}
	paused, err := e.Namespace.PausedKinds(ctx)
	for _, kind := range slices.Sorted(maps.Keys(paused)) {
		if paused[kind] && wants(kind) {
			header.PausedKinds = append(header.PausedKinds, kind)
		}
	}
	return header, err
}

// export writes all but the last line, which it returns.
func (s *Server) export(
	ctx context.Context, out *lineWriter, header wire.ExportHeader, wants func(kind string) bool,
) wire.ExportEnd {
	end := wire.ExportEnd{Type: wire.LineEnd}
	e := engine.Of(s.scheduler)
	run := export.Export{
		Log:   e.Log,
		Guard: e.Guard,
		Wants: wants,
		Pending: func(kind, key string, schedule rules.Schedule) error {
			end.Rows++
			if err := out.write(wire.PendingOf(kind, key, schedule)); err != nil {
				return fmt.Errorf("write %s %q: %w", kind, key, err)
			}
			return nil
		},
		LeftOut: func(kind, key string, what rules.LeftOut) error {
			return out.write(wire.LeftOut{Type: wire.LineLeftOut, Kind: kind, Key: key, ID: what.ID, Reason: what.Reason})
		},
	}
	err := errors.Join(out.write(header), out.flush(""))
	if err == nil {
		err = run.Run(ctx)
	}
	if err != nil {
		end.Type, end.Detail = wire.LineError, err.Error()
		if s.streaming.Err() != nil {
			end.Detail = "the server is stopping"
		}
		s.logger.WarnContext(ctx, "an export ended early", "error", err)
	}
	return end
}

// lineWriter sends JSON Lines. It is safe for concurrent use.
type lineWriter struct {
	mu      sync.Mutex
	buffer  *bufio.Writer
	control *http.ResponseController
}

func (w *lineWriter) write(value any) error {
	line, err := wire.Marshal(value)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, err = w.buffer.Write(append(line, '\n'))
	return err
}

// flush sends what is written, and then the filler.
func (w *lineWriter) flush(filler string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = w.buffer.WriteString(filler) // The buffer keeps its error.
	if err := w.buffer.Flush(); err != nil {
		return err
	}
	if err := w.control.Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// keepAlive sends empty lines, as a long stretch of the log may have nothing that is pending.
func (w *lineWriter) keepAlive(ctx context.Context) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = w.flush("\n") // The next write fails too.
		case <-ctx.Done():
			return
		}
	}
}
