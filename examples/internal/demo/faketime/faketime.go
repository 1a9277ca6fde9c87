// Package faketime lets an example whose story takes months run on schedulertest, outside a test.
//
// In a test of your own, give schedulertest.New your *testing.T.
package faketime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/unless/unless/schedulertest"
)

// Main tells the story on fake time, and exits non-zero if it fails.
func Main(config schedulertest.Config, story func(context.Context, *schedulertest.Env) error) {
	if len(os.Args) > 1 {
		fmt.Fprintf(os.Stderr, "unexpected argument %q: this example runs on fake time, on a broker of its own\n", os.Args[1])
		os.Exit(2)
	}
	ctx, cancel := context.WithCancel(context.Background())
	t := &host{ctx: ctx}
	t.do(func() { t.fail(story(ctx, schedulertest.New(t, config))) })
	cancel()
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.do(cleanup)
	}
	if t.err != nil {
		fmt.Fprintln(os.Stderr, "error:", t.err)
		os.Exit(1)
	}
}

// host has the methods of a test that schedulertest calls.
type host struct {
	testing.TB
	ctx      context.Context
	cleanups []func()
	err      error
}

// do runs f on a goroutine of its own, which Fatalf may end.
func (t *host) do(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (t *host) fail(err error) { t.err = errors.Join(t.err, err) }

func (t *host) Helper()                  {}
func (t *host) Context() context.Context { return t.ctx }
func (t *host) Output() io.Writer        { return os.Stderr }
func (t *host) Cleanup(f func())         { t.cleanups = append(t.cleanups, f) }

func (t *host) Fatalf(format string, args ...any) {
	t.fail(fmt.Errorf(format, args...))
	runtime.Goexit()
}

func (t *host) TempDir() string {
	dir, err := os.MkdirTemp("", "unless-example-")
	if err != nil {
		t.Fatalf("make a folder: %w", err)
	}
	t.Cleanup(func() { t.fail(os.RemoveAll(dir)) })
	return dir
}
