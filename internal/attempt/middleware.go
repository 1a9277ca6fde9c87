package attempt

import (
	"context"
	"slices"
	"sync/atomic"
)

// Middleware runs round an attempt, or round the step with this name. It calls next to go on.
type Middleware func(ctx context.Context, a *Running, step string, next func(context.Context) error) error

// Chain is a scheduler's middleware, the outermost first. It is safe for concurrent use, and a nil chain is empty.
type Chain struct{ list atomic.Pointer[[]Middleware] }

// Add puts middleware inside what is there. An attempt that has begun keeps the chain that it began with.
func (c *Chain) Add(more ...Middleware) {
	for {
		old, list := c.list.Load(), more
		if old != nil {
			list = slices.Concat(*old, more)
		}
		if c.list.CompareAndSwap(old, &list) {
			return
		}
	}
}

func (c *Chain) current() []Middleware {
	if c == nil || c.list.Load() == nil {
		return nil
	}
	return *c.list.Load()
}

// runningKey finds the attempt in the context of its handler.
type runningKey struct{}

// RunStep runs one step of a handler inside its attempt's middleware. The context is the handler's.
func RunStep(ctx context.Context, name string, step func(context.Context) error) error {
	if a, ok := ctx.Value(runningKey{}).(*Running); ok {
		return a.through(ctx, a.middleware, name, step)
	}
	return step(ctx)
}

func (a *Running) callMiddleware(ctx context.Context) error {
	a.middleware = a.runner.Middleware.current()
	return a.through(ctx, a.middleware, "", func(ctx context.Context) error {
		return a.callHandler(context.WithValue(ctx, runningKey{}, a))
	})
}

func (a *Running) through(ctx context.Context, chain []Middleware, step string, last func(context.Context) error) error {
	if len(chain) == 0 {
		return last(ctx)
	}
	return chain[0](ctx, a, step, func(ctx context.Context) error { return a.through(ctx, chain[1:], step, last) })
}

// LogPanic tells of a panic in a handler or in middleware.
func (a *Running) LogPanic(ctx context.Context, text string, stack []byte) {
	a.runner.Logger.ErrorContext(ctx, "a handler panicked", a.logArgs("error", text, "stack", string(stack))...)
}
