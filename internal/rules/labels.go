package rules

import "github.com/unless/unless/action"

const (
	maxLabelBytes = 128
	maxTags       = 8
)

// ValidateLabel checks a tenant or a tag: 1 to 128 bytes of text.
func ValidateLabel(field, label string) error { return validateText(field, label, maxLabelBytes) }

func validateLabels(tenant string, tags action.Tags) error {
	list := tags.List()
	if len(list) > maxTags {
		return Refuse("tags", "are %d; the limit is %d", len(list), maxTags)
	}
	for _, tag := range list {
		if err := ValidateLabel("tags", tag); err != nil {
			return err
		}
	}
	if tenant == "" {
		return nil
	}
	return ValidateLabel("tenant", tenant)
}

// Next returns the action that needs a handler at [Timeline.RunAt], or the zero action.
func (t Timeline) Next() action.Action {
	if e := t.next(); e != nil {
		return t.view(e)
	}
	return action.Action{}
}
