package index

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/unless/unless/action"
)

// position is a place in either order of the list. The order of fire times has no use for the key.
type position struct {
	key        []byte
	due, place int64
}

// cursor is a checksum, the fire time, the place and the key. The checksum
// catches one that was cut short or mistyped, which would skip actions unnoticed.
func (p position) cursor(byKey bool) string {
	raw := make([]byte, 4)
	raw = binary.BigEndian.AppendUint64(raw, uint64(p.due))
	raw = binary.BigEndian.AppendUint64(raw, uint64(p.place))
	if byKey {
		raw = append(raw, p.key...)
	}
	binary.BigEndian.PutUint32(raw, crc32.ChecksumIEEE(raw[4:]))
	return base64.RawURLEncoding.EncodeToString(raw)
}

func parseCursor(cursor string, byKey bool) (position, error) {
	const fixed = 4 + 8 + 8
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	if err == nil && len(raw) >= fixed {
		p := position{due: int64(binary.BigEndian.Uint64(raw[4:])), place: int64(binary.BigEndian.Uint64(raw[12:])), key: raw[fixed:]}
		if byKey == (len(p.key) > 0) && p.cursor(byKey) == cursor {
			return p, nil
		}
	}
	return position{}, foreignCursor()
}

// seriesCursor begins with a letter, so that neither list takes the other's cursor. No kind has a slash.
func seriesCursor(kind, key string) string {
	return "s" + position{key: []byte(kind + "/" + key)}.cursor(true)
}

func parseSeriesCursor(cursor string) (kind, key string, err error) {
	p, _ := parseCursor(strings.TrimPrefix(cursor, "s"), true)
	kind, key, _ = strings.Cut(string(p.key), "/")
	if seriesCursor(kind, key) != cursor {
		return "", "", foreignCursor()
	}
	return kind, key, nil
}

func foreignCursor() error {
	return &action.InputError{Field: "cursor", Problem: "is not a next_cursor of this search; leave it out to start again"}
}
