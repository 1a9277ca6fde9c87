package command_test

import (
	"testing"

	"github.com/unless/unless/internal/command"
)

func TestPayloadsAreTheSameIfTheirJSONValuesAre(t *testing.T) {
	// The spellings in one row are one value, and no two rows have the same.
	values := [][]string{
		{`100`, `100.0`, `1e2`, `0.1E+3`, `1000e-1`}, {`-100`}, {`10`}, {`0.01`, `1e-2`}, {`0`, `-0.0`, `0e5`}, {`"100"`},
		{`9007199254740992`}, {`9007199254740993`}, {`1e99999999999`}, {`1e99999999998`},
		{`{"a":"<","b":null}`, ` { "b" : null, "a" : "\u003c" }`}, {`{"a":"<"}`}, {`[1,2]`}, {`[2,1]`}, {`[]`}, {`{}`},
		{`null`}, {``}, {`100 200`},
	}
	for i, row := range values {
		for j, other := range values {
			for _, a := range row {
				if b := other[0]; command.SamePayload([]byte(a), []byte(b)) != (i == j) {
					t.Errorf("%s and %s are the same: want %t", a, b, i == j)
				}
			}
		}
	}
}
