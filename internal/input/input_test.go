package input_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// The tests of the rules try each limit through a command.
func TestARefusalNamesItsFieldAndTheCause(t *testing.T) {
	nineTags := action.NewTags(strings.Fields("a b c d e f g h i")...)
	for want, err := range map[action.InputError]error{
		{Field: "kind", Problem: "must be 1 to 64 characters long, not 0"}: input.ValidateName("kind", ""),
		{Field: "key", Problem: "is not valid UTF-8"}:                      input.ValidateKey("\xff"),
		{Field: "tags", Problem: "are 9; the limit is 8"}:                  input.ValidateLabels("", nineTags),
	} {
		if got, ok := errors.AsType[*action.InputError](err); !ok || *got != want {
			t.Errorf("got %v, want %+v", err, want)
		}
	}
}

func TestAnEncodedTextIsKeptWholeOrLeftOut(t *testing.T) {
	const limit = 16
	short := input.EncodedTextMark + strings.Repeat("x", limit)
	if got := input.ClipTo(short, limit); got != short {
		t.Errorf("a text that fits became %q", got)
	}
	if got := input.ClipTo(short+short, limit); got != "" {
		t.Errorf("a text that does not fit became %q", got)
	}
}
