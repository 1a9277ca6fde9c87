package server

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/api/wire"
	"github.com/unless/unless/scheduler"
)

const (
	// maxBatches bounds the batches that are in memory at a time.
	maxBatches = 8
	// batchWait is how long a batch waits for its turn.
	batchWait = 10 * time.Second
	// batchSlowness is how many times longer a batch may take to arrive than another body.
	batchSlowness = 6
)

// batchRequest leaves the items unread, so that each can fail on its own.
type batchRequest struct {
	Items []json.RawMessage `json:"items"`
}

// kindBatch has the items of one kind, and their places in the request.
type kindBatch struct {
	kind   *rawKind
	items  []scheduler.Item[json.RawMessage]
	places []int
}

func (s *Server) serveBatch(w http.ResponseWriter, r *http.Request) error {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(batchWait + batchSlowness*s.bodyTimeout))
	waiting, cancel := context.WithTimeout(r.Context(), batchWait)
	defer cancel()
	if s.batches.Acquire(waiting, 1) != nil {
		closeAfterAnswer(w, r)
		return unavailable("%d batches are under way, which is the limit; try again", maxBatches)
	}
	defer s.batches.Release(1)

	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(batchSlowness * s.bodyTimeout))
	var request batchRequest
	if err := readBody(w, r, wire.MaxBatchBytes, &request); err != nil {
		return err
	}
	return sendJSON(w, wire.BatchResult{Results: s.scheduleAll(traced(r), request.Items)})
}

func (s *Server) scheduleAll(ctx context.Context, items []json.RawMessage) []wire.ItemResult {
	results := make([]wire.ItemResult, len(items))
	batches := make(map[string]*kindBatch)
	for place, raw := range items {
		if err := s.addItem(batches, place, raw); err != nil {
			results[place].Error = problemOf(err)
		}
	}
	var kinds sync.WaitGroup
	for _, batch := range batches {
		kinds.Go(func() {
			// The error only sums up those of the items.
			answers, _ := batch.kind.ScheduleMany(ctx, batch.items)
			for i, answer := range answers {
				if result := &results[batch.places[i]]; answer.Err != nil {
					result.Error = problemOf(answer.Err)
				} else {
					result.ScheduleResult = showSchedule(answer.ScheduleResult)
				}
			}
		})
	}
	kinds.Wait()
	// One line for a batch, as its items tend to fail alike.
	if i := slices.IndexFunc(results, func(r wire.ItemResult) bool { return r.Error != nil && r.Error.Code == wire.CodeInternal }); i >= 0 {
		s.logger.ErrorContext(ctx, "an item of a batch failed", "item", i, "error", results[i].Error.Detail)
	}
	return results
}

func (s *Server) addItem(batches map[string]*kindBatch, place int, raw json.RawMessage) error {
	var request wire.ScheduleRequest
	if err := decodeObject("item", raw, &request); err != nil {
		return err
	}
	kind, item, err := s.itemOf(request)
	if err != nil {
		return err
	}
	batch := batches[request.Kind]
	if batch == nil {
		batch = &kindBatch{kind: kind}
		batches[request.Kind] = batch
	}
	batch.items, batch.places = append(batch.items, item), append(batch.places, place)
	return nil
}
