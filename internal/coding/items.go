package coding

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
)

// listMark begins the stored payloads of a digest's items, once they have been read. It is never stored itself.
const listMark = "\x00list"

// JoinItems returns the stored payloads of a digest's items as one, which [Coder.DecodePayload] makes a JSON list of.
// Each was encoded by itself, and perhaps under another key.
func JoinItems(items [][]byte) []byte {
	joined := []byte(listMark)
	for _, stored := range items {
		joined = binary.AppendUvarint(joined, uint64(len(stored)))
		joined = append(joined, stored...)
	}
	return joined
}

// decodeItems takes what follows the mark.
func (c Coder) decodeItems(ctx context.Context, kind, key string, joined []byte) ([]byte, error) {
	var items [][]byte
	for len(joined) > 0 {
		size, sizeBytes := binary.Uvarint(joined)
		if sizeBytes <= 0 || size > uint64(len(joined)-sizeBytes) {
			return nil, errors.New("unless: the list of a digest's items is damaged")
		}
		joined = joined[sizeBytes:]
		plain, err := c.DecodePayload(ctx, kind, key, joined[:size])
		if err != nil {
			return nil, err
		}
		if len(plain) == 0 {
			plain = []byte("null")
		}
		items = append(items, plain)
		joined = joined[size:]
	}
	list := append([]byte("["), bytes.Join(items, []byte(","))...)
	return append(list, ']'), nil
}
