package dispatch

import (
	"context"
	"time"
)

// longestIdle is how long a goroutine that has served a grant waits for another.
const longestIdle = time.Second

// goWork runs a piece of work on an idle goroutine, or else on a new one. A new goroutine
// must first grow its stack, which costs about a tenth of what a whole action does.
func (r *run) goWork(work func()) {
	select {
	case r.handOff <- work:
	default:
		r.work.Go(func() { r.workOn(r.taking, work) })
	}
}

func (r *run) workOn(ctx context.Context, work func()) {
	idle := time.NewTimer(longestIdle)
	defer idle.Stop()
	for {
		work()
		idle.Reset(longestIdle)
		select {
		case work = <-r.handOff:
		case <-idle.C:
			return
		case <-ctx.Done():
			return
		}
	}
}
