package seam

import (
	"context"
	"time"
)

type eraseStampKey struct{}

// WithEraseStamp returns a context in which scheduler.Kind.Erase has a stamp, and so
// is safe to repeat. The outbox needs that, and the method's signature has no room for it.
func WithEraseStamp(ctx context.Context, stamp time.Time) context.Context {
	return context.WithValue(ctx, eraseStampKey{}, stamp)
}

// EraseStamp returns the context's stamp for an erase, or zero.
func EraseStamp(ctx context.Context) time.Time {
	stamp, _ := ctx.Value(eraseStampKey{}).(time.Time)
	return stamp
}
