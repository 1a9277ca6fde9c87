package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
)

// serverLog passes the server's log to slog. The server reports a failed start
// only through Fatalf, where its stock logger would end the process.
type serverLog struct {
	logger *slog.Logger
	fatal  atomic.Pointer[error]
	// folder is here so that the running server refers to it. Otherwise, once the
	// caller drops its Broker, the garbage collector closes the file that holds the lock.
	folder *folder
}

func (l *serverLog) failure() error {
	if err := l.fatal.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *serverLog) Fatalf(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	l.fatal.CompareAndSwap(nil, &err)
	l.log(slog.LevelError, format, args)
}

func (l *serverLog) Errorf(format string, args ...any)  { l.log(slog.LevelError, format, args) }
func (l *serverLog) Noticef(format string, args ...any) { l.log(slog.LevelDebug, format, args) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

// routineWarnings only say that the server reads a stream's blocks in place of an index, as it does after any crash.
var routineWarnings = []string{"TTL state is outdated", "Recovering stream state from index errored", "Stream state outdated"}

func (l *serverLog) Warnf(format string, args ...any) {
	level, message := slog.LevelWarn, fmt.Sprintf(format, args...)
	if slices.ContainsFunc(routineWarnings, func(routine string) bool { return strings.Contains(message, routine) }) {
		level = slog.LevelDebug
	}
	l.log(level, format, args)
}

func (l *serverLog) log(level slog.Level, format string, args []any) {
	if ctx := context.Background(); l.logger.Enabled(ctx, level) {
		l.logger.Log(ctx, level, "embedded broker", "message", fmt.Sprintf(format, args...))
	}
}
