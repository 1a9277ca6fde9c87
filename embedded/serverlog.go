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
func (l *serverLog) Warnf(format string, args ...any)   { l.log(slog.LevelWarn, format, args) }
func (l *serverLog) Noticef(format string, args ...any) { l.log(slog.LevelDebug, format, args) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

// routine has parts of the server's warnings and errors that need no one's attention.
var routine = []string{
	// The server reads a stream's blocks in place of an index, as it does after any crash.
	"TTL state is outdated", "Recovering stream state from index errored", "Stream state outdated",
	// A node's own report says whom it waits for, and why. The server would repeat these every second.
	"Error trying to connect to route", "Waiting for routing to be established",
	"has not established contact with a meta leader", "TLS route handshake error",
	// Every node says these as it stops, or catches up after a start.
	"Metalayer blocking snapshot", "Falling behind in health check", "Health check OK", "resetting first sequence",
	"detected stream remapping",
}

func (l *serverLog) log(level slog.Level, format string, args []any) {
	message := fmt.Sprintf(format, args...)
	if slices.ContainsFunc(routine, func(part string) bool { return strings.Contains(message, part) }) {
		level = slog.LevelDebug
	}
	l.logger.Log(context.Background(), level, "embedded broker", "message", message)
}
