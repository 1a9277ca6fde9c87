package client

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// Each makes a call for each item, [Parallelism] at a time. It stops at the first error, and lets the calls
// under way finish so that they are reported.
func Each[Item, Result any](
	ctx context.Context, items []Item, call func(context.Context, Item) (Result, error),
) ([]Result, error) {
	results := make([]Result, len(items))
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(Parallelism)
	for i, item := range items {
		group.Go(func() (err error) {
			if err := failed.Err(); err != nil {
				return err
			}
			results[i], err = call(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}
