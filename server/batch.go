package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

const (
	// maxBatches bounds the batches that are in memory at a time.
	maxBatches = 8
	// batchTurnBytes is how much of a batch counts as one of those. So batches
	// take at most half of the room for bodies, and never cut each other off.
	batchTurnBytes = maxBodiesBytes / 2 / maxBatches
	// batchWait is how long a batch waits for its turn.
	batchWait = 10 * time.Second
	// batchSlowness is how many times longer a batch may take to arrive than another body.
	batchSlowness = 6
	// itemsAtOnce is how many items of all batches are usually being scheduled. Each takes some kilobytes meanwhile,
	// and two full batches keep the broker busy.
	itemsAtOnce = 2 * wire.MaxBatchItems
	// itemsWait is how long a batch waits for those before it. It then goes ahead, as they may be stuck.
	itemsWait = 5 * time.Second
)

// batchRequest leaves the items unread, so that each can fail on its own.
type batchRequest struct {
	Items []json.RawMessage `json:"items"`
}

// kindBatch has the items of one kind, and their places in the request.
type kindBatch struct {
	commands []*command.Command
	places   []int
}

func (s *Server) serveBatch(w http.ResponseWriter, r *http.Request) error {
	var request batchRequest
	return s.serveLarge(w, r, &request, func() any {
		return wire.BatchResult{Results: s.scheduleAll(traced(r), request.Items)}
	})
}

// serveLarge waits for a batch's turn, fills the struct that request points to, and sends what do returns.
func (s *Server) serveLarge(w http.ResponseWriter, r *http.Request, request any, do func() (answer any)) error {
	endTurn, err := s.takeBatchTurn(w, r)
	if err != nil {
		return err
	}
	defer endTurn()
	if err := readBody(w, r, wire.MaxBatchBytes, request); err != nil {
		return err
	}
	answer := do()
	bodyShareOf(r).release()
	return sendJSON(w, answer)
}

// takeBatchTurn waits until a large body may be read, and gives it the time to arrive.
func (s *Server) takeBatchTurn(w http.ResponseWriter, r *http.Request) (end func(), err error) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(batchWait + batchSlowness*s.bodyTimeout))
	waiting, cancel := context.WithTimeout(r.Context(), batchWait)
	defer cancel()
	turns := turnsOf(r.ContentLength)
	if s.batches.Acquire(waiting, turns) != nil {
		closeAfterAnswer(w, r)
		return nil, unavailable("the batches under way have reached the limit, which is %d batches or %d MiB; try again",
			maxBatches, maxBatches*batchTurnBytes>>20)
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(batchSlowness * s.bodyTimeout))
	return func() { s.batches.Release(turns) }, nil
}

// turnsOf takes a length that is not known for the largest.
func turnsOf(length int64) int64 {
	if length < 0 || length > wire.MaxBatchBytes {
		length = wire.MaxBatchBytes
	}
	return max(1, (length+batchTurnBytes-1)/batchTurnBytes)
}

func (s *Server) scheduleAll(ctx context.Context, items []json.RawMessage) []wire.ItemResult {
	waiting, cancel := context.WithTimeout(ctx, itemsWait)
	defer cancel()
	if s.batchItems.Acquire(waiting, int64(len(items))) == nil {
		defer s.batchItems.Release(int64(len(items)))
	}
	results := make([]wire.ItemResult, len(items))
	batches := make(map[string]*kindBatch)
	settings := s.settings.Load()
	for place, raw := range items {
		if err := settings.addItem(grantOf(ctx), batches, place, raw); err != nil {
			results[place].Error = problemOf(err)
		}
	}
	var kinds sync.WaitGroup
	for _, batch := range batches {
		kinds.Go(func() {
			engine.Of(s.scheduler).ScheduleMany(ctx, engine.Schedules{
				Count: len(batch.commands),
				Key:   func(i int) string { return batch.commands[i].Key },
				Build: func(i int) command.Command { return *batch.commands[i] },
				Answer: func(i int, decision rules.Decision, err error) {
					if result := &results[batch.places[i]]; err != nil {
						result.Error = problemOf(err)
					} else {
						result.ScheduleResult = s.showDecided(ctx, decision).schedule(decision)
						result.Next = s.nextOf(ctx, decision)
					}
				},
			})
		})
	}
	kinds.Wait()
	// One line for a batch, as its items tend to fail alike.
	if i := slices.IndexFunc(results, func(r wire.ItemResult) bool { return r.Error != nil && r.Error.Code == wire.CodeInternal }); i >= 0 {
		s.logger.ErrorContext(ctx, "an item of a batch failed", "item", i, "error", results[i].Error.Detail)
	}
	return results
}

func (s *settings) addItem(grant access.Grant, batches map[string]*kindBatch, place int, raw json.RawMessage) error {
	var request wire.ScheduleRequest
	if err := decode.Object("item", raw, &request); err != nil {
		return err
	}
	c := s.scheduleOf(request)
	if err := cmp.Or(input.ValidateName("kind", c.Kind), checkKind(grant, c.Kind), c.Invalid); err != nil {
		return err
	}
	batch := batches[request.Kind]
	if batch == nil {
		batch = &kindBatch{}
		batches[request.Kind] = batch
	}
	batch.commands, batch.places = append(batch.commands, &c), append(batch.places, place)
	return nil
}
