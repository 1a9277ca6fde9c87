// Package reload keeps a server's settings in step with their files. On SIGHUP it makes all of them
// anew, or none. Without that, it makes anew each one whose files have changed.
package reload

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/unless/unless/internal/health"
)

const (
	lookEvery = time.Second
	// signalPart names the trouble of a reload that was asked for. It lasts until one succeeds.
	signalPart = "the last SIGHUP"
)

// Reloader has the settings that are made from files. Add them all before it runs.
type Reloader struct {
	logger  *slog.Logger
	hangups chan os.Signal
	disk    disk
	sources []*source
}

// source is the files of one value.
type source struct {
	name, onSignal string
	prepare        func(context.Context, Read) (apply func() error, err error)
	// seen was last taken or refused, and changed is what the last look found, if that differed.
	seen, changed snapshot
}

// New catches SIGHUP for the rest of the process's life. One that comes before [Reloader.Run] waits for it.
func New(logger *slog.Logger) *Reloader {
	r := &Reloader{logger: logger, hangups: make(chan os.Signal, 1), disk: disk{pipes: snapshot{}}}
	signal.Notify(r.hangups, syscall.SIGHUP)
	return r
}

// Run reloads until the context ends. It reports what it refuses to the log and the tracker.
func (r *Reloader) Run(ctx context.Context, troubles *health.Tracker) {
	r.disk.started = true
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for {
		select {
		case <-r.hangups:
			r.reloadAll(ctx, troubles)
		case <-ticker.C:
			r.reloadChanged(ctx, troubles)
		case <-ctx.Done():
			return
		}
	}
}

func (r *Reloader) reloadAll(ctx context.Context, troubles *health.Tracker) {
	err := r.applyAll(ctx)
	if err == nil {
		for _, s := range r.sources {
			troubles.Report(ctx, health.Configuration, s.name, nil)
		}
	}
	r.report(ctx, troubles, signalPart, err, "on", "SIGHUP")
}

func (r *Reloader) applyAll(ctx context.Context) error {
	files := make([]snapshot, len(r.sources))
	applies := make([]func() error, len(r.sources))
	errs := make([]error, len(r.sources))
	for i, s := range r.sources {
		files[i] = snapshot{}
		applies[i], errs[i] = s.prepare(ctx, r.disk.through(files[i]))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for i, s := range r.sources {
		if err := applies[i](); err != nil {
			return err
		}
		s.seen, s.changed = files[i], nil
	}
	return nil
}

// reloadChanged takes each value by itself, so that a bad secret does not let a certificate expire.
func (r *Reloader) reloadChanged(ctx context.Context, troubles *health.Tracker) {
	for _, s := range r.sources {
		if !s.look(&r.disk) {
			continue
		}
		apply, err := s.prepare(ctx, r.disk.through(s.seen))
		if err == nil {
			err = apply()
		}
		r.report(ctx, troubles, s.name, err, "changed", s.name)
	}
}

// look reports whether the files have changed, and are as they were at the look before.
// So a file that is half written, or a certificate whose key is about to follow, is not taken.
func (s *source) look(d *disk) bool {
	found := snapshot{}
	for path, seen := range s.seen {
		if path == s.onSignal {
			found[path] = seen
		} else {
			found[path] = d.read(path)
		}
	}
	switch {
	case found.equal(s.seen):
		s.changed = nil
		return false
	case !found.equal(s.changed):
		s.changed = found
		return false
	}
	s.seen, s.changed = found, nil
	return true
}

func (r *Reloader) report(ctx context.Context, troubles *health.Tracker, part string, err error, why ...any) {
	if err != nil && ctx.Err() != nil {
		return
	}
	troubles.Report(ctx, health.Configuration, part, err)
	if err != nil {
		r.logger.ErrorContext(ctx, "the reload is refused, and the old settings stay", append(why, "error", err)...)
		return
	}
	r.logger.InfoContext(ctx, "reloaded", why...)
}
