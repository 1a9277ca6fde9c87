package index

import (
	"fmt"
	"testing"

	"github.com/unless/unless/action"
)

func TestOnlyAStatusAmongNumbersSplitsAGroup(t *testing.T) {
	t.Parallel()
	for text, splits := range map[string]bool{
		"the webhook answered %d":             true,
		"Request failed with status code %d":  true,
		"HTTP/1.1 %d":                         true,
		`{"statusCode":%d}`:                   true,
		"%d Client Error":                     true,
		"order %d is not paid":                false,
		"answered 503 after %d ms":            false,
		"dial http://10.0.0.1:%d: no service": false,
	} {
		group := func(n int) any {
			return errorGroupOf(action.Action{ID: "id", Kind: "k", Key: "key", LastError: fmt.Sprintf(text, n)})
		}
		if got := group(522) != group(499); got != splits {
			t.Errorf("%q splits a group: got %t", text, got)
		}
	}
}
