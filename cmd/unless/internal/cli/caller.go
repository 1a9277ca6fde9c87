package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/unless/unless/internal/wire"
)

// checkReach keeps a kind that the token may not see from passing for one that does not exist.
func checkReach(caller *wire.Caller, kinds []string) error {
	for _, kind := range kinds {
		if caller != nil && caller.Kinds != nil && !slices.Contains(caller.Kinds, kind) {
			return fmt.Errorf("the token %q is limited to the kinds [%s], so it may not see the kind %.64q",
				caller.Token, strings.Join(caller.Kinds, ", "), kind)
		}
	}
	return nil
}
