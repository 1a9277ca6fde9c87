package command

import (
	"encoding/json"
	"fmt"

	"github.com/unless/unless/internal/input"
)

func (c *Command) checkItem() error {
	switch {
	case c.Item == "" && !c.HasItem:
		return nil
	case c.Operation != Schedule && c.Operation != Cancel:
		return input.Refuse("item", "goes only with a schedule, or a cancel of one key")
	}
	// Taken for no item, an empty one would widen a cancel to the whole key.
	return input.ValidateItem(c.Item)
}

// DecodeItems reads the payloads of a digest, each as [DecodePayload] would. Any other payload gives a list of one.
func DecodeItems[T any](data []byte, isDigest bool) ([]T, error) {
	list := []json.RawMessage{data}
	if isDigest {
		list = nil
		if err := json.Unmarshal(data, &list); err != nil {
			return nil, fmt.Errorf("decode the items: %w", err)
		}
	}
	items := make([]T, len(list))
	for i, one := range list {
		if err := DecodePayload(one, &items[i]); err != nil {
			return nil, fmt.Errorf("item %d of %d: %w", i+1, len(list), err)
		}
	}
	return items, nil
}
