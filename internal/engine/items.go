package engine

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/unless/unless/internal/command"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// encodeImportedItems takes the list of an exported digest apart, so that each item can be withdrawn or erased alone.
func (e *Engine) encodeImportedItems(ctx context.Context, c *command.Command, s rules.Schedule) (rules.Schedule, error) {
	var payloads []json.RawMessage
	if json.Unmarshal(c.Payload, &payloads) != nil || len(payloads) != len(s.Import.Items) {
		return s, input.Refuse("payload", "must be a list with an entry for each of the %d items", len(s.Import.Items))
	}
	s.Import = new(*s.Import)
	s.Import.Items = slices.Clone(s.Import.Items)
	s.Payload = nil
	for i, plain := range payloads {
		stored, err := e.payloadForLog(ctx, &command.Command{Kind: c.Kind, Key: c.Key, Payload: plain})
		if err != nil {
			return s, err
		}
		s.Import.Items[i].Size = len(stored)
		s.Payload = append(s.Payload, stored...)
		s.Encoded = s.Encoded || command.IsEncoded(stored)
	}
	return s, nil
}
