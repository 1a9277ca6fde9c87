package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

const (
	// importKeysAtOnce is enough for the writes of a request to share their syncs.
	importKeysAtOnce = 250
	// importTimeout bounds all the writes of a request, which would otherwise each wait for a broker that is away.
	importTimeout = 45 * time.Second
)

// importItem is a line of an export, and the place of its result.
type importItem struct {
	command command.Command
	result  *wire.ImportOutcome
}

func (s *Server) serveImport(w http.ResponseWriter, r *http.Request) error {
	var request wire.ImportRequest
	return s.serveLarge(w, r, &request, func() any { return s.importAll(r.Context(), request) })
}

func (s *Server) importAll(ctx context.Context, request wire.ImportRequest) wire.ImportResult {
	ctx, cancel := context.WithTimeout(ctx, importTimeout)
	defer cancel()
	results := make([]wire.ImportOutcome, len(request.Items))
	byKey := map[[2]string][]importItem{}
	for i, raw := range request.Items {
		c, err := readImportItem(ctx, request, raw)
		if err != nil {
			results[i].Error = problemOf(err)
			continue
		}
		name := [2]string{c.Kind, c.Key}
		byKey[name] = append(byKey[name], importItem{command: c, result: &results[i]})
	}
	var keys errgroup.Group
	keys.SetLimit(importKeysAtOnce)
	for _, items := range byKey {
		keys.Go(func() error {
			s.importKey(ctx, items)
			return nil
		})
	}
	_ = keys.Wait()
	return wire.ImportResult{Results: results}
}

func readImportItem(ctx context.Context, request wire.ImportRequest, raw json.RawMessage) (command.Command, error) {
	var line wire.Pending
	if err := decode.Object("item", raw, &line); err != nil {
		return command.Command{}, err
	}
	c := line.Command(request.ExportedAt, request.Backfill)
	return c, cmp.Or(input.ValidateName("kind", c.Kind), checkKind(grantOf(ctx), c.Kind), c.Invalid)
}

// importKey gives up on a key at its first error, since a series must not get there before its occurrences.
func (s *Server) importKey(ctx context.Context, items []importItem) {
	var failure *wire.Problem
	for _, item := range items {
		if failure == nil {
			decision, err := engine.Of(s.scheduler).Execute(ctx, item.command)
			item.result.Outcome = decision.Outcome
			if err != nil {
				failure = problemOf(err)
			}
		}
		item.result.Error = failure
	}
}
