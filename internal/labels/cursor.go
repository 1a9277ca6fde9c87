package labels

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
)

// Cursor is a place in a list. Its zero value is the start.
type Cursor struct {
	rules.Cursor
	// id, unless it is empty, is the last action that was listed of the record after Seq.
	id string
}

// String gives what [Finder.ParseCursor] reads.
func (c Cursor) String() string {
	id := base64.RawURLEncoding.EncodeToString([]byte(c.id))
	return fmt.Sprintf("%d-%d-%d-%d.%s", c.Shard, c.Seq, c.Epoch, c.Page, id)
}

// ParseCursor takes the empty text for the start.
func (f *Finder) ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	place, encoded, _ := strings.Cut(text, ".")
	id, _ := base64.RawURLEncoding.DecodeString(encoded) // What does not decode fails the comparison below.
	c := Cursor{id: string(id)}
	_, err := fmt.Sscanf(place, "%d-%d-%d-%d", &c.Shard, &c.Seq, &c.Epoch, &c.Page)
	if err != nil || c.Shard < 0 || c.Shard >= f.log.Shards() || c.String() != text {
		return Cursor{}, input.Refuse("cursor", "is not one that an earlier page gave")
	}
	return c, nil
}
