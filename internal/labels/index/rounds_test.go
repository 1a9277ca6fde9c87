package index

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestCallersShareTheNextReadAndNeverOneThatHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, reads, finish := newRounds[int](), 0, make(chan error)
		got := make([]int, 5)
		call := func(ctx context.Context, i int) {
			go func() {
				got[i], _ = r.share(ctx, func() (int, error) {
					reads++
					return reads, <-finish
				})
			}()
			synctest.Wait()
		}
		impatient, giveUp := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context(), t.Context(), t.Context()} {
			call(ctx, i)
		}
		giveUp()
		synctest.Wait()
		if len(r.next.asked) != 3 {
			t.Errorf("%d questions wait, want those of the 3 callers that do", len(r.next.asked))
		}
		finish <- nil
		finish <- errors.New("only this caller fails")
		finish <- nil
		synctest.Wait()
		if want := []int{1, 0, 0, 3, 3}; !slices.Equal(got, want) {
			t.Errorf("the callers got the reads %v, want %v", got, want)
		}
	})
}
