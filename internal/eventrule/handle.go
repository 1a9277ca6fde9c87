package eventrule

import (
	"cmp"

	"github.com/unless/unless/internal/input"
)

// Handle is embedded in the rule that users hold. Its methods are not exported,
// so only this module can make such a rule from a [Rule], or get one back.
type Handle struct {
	rule Rule
	// err is a refusal that was found while the rule was made.
	err error
}

func (h Handle) get() Handle    { return h }
func (h *Handle) set(to Handle) { *h = to }

// Attach returns a user's rule, as in Attach[ingest.Rule](rule, nil). An error is kept for [Of] to return.
func Attach[R any, P interface {
	*R
	set(Handle)
}](rule Rule, err error) R {
	var holder R
	P(&holder).set(Handle{rule, err})
	return holder
}

// Of returns the rules behind a user's, once it has checked them for use in a namespace.
func Of[R interface{ get() Handle }](holders []R, namespace string) ([]Rule, error) {
	var rules []Rule
	for _, holder := range holders {
		h := holder.get()
		if err := cmp.Or(h.err, h.rule.Check()); err != nil {
			return nil, err
		}
		if h.rule.Namespace != "" && h.rule.Namespace != namespace {
			return nil, input.Refuse("kind", "%q is defined in the namespace %q, not in %q",
				h.rule.Kind, h.rule.Namespace, namespace)
		}
		rules = append(rules, h.rule)
	}
	return rules, nil
}
