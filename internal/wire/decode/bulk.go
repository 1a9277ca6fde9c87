package decode

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// decodeFilter refuses a condition that is unknown, null or empty. Taken for none, it would widen the command.
func decodeFilter(d *jsontext.Decoder, filter *wire.BulkFilter) error {
	if d.PeekKind() == jsontext.KindNull {
		return d.SkipValue()
	}
	object, err := readRaw(d)
	if err != nil {
		return err
	}
	var conditions map[string]jsontext.Value
	if json.Unmarshal(object, &conditions) != nil {
		return input.Refuse("filter", `must be an object such as {"kind":"mail"}, with each name once and valid text`)
	}
	*filter = wire.BulkFilter{}
	for _, name := range slices.Sorted(maps.Keys(conditions)) {
		values := make([]string, 1)
		if condition := conditions[name]; name == "state" && condition.Kind() == jsontext.KindBeginArray {
			err = json.Unmarshal(condition, &values)
		} else {
			err = json.Unmarshal(condition, &values[0])
		}
		if err != nil || len(values) == 0 || slices.Contains(values, "") {
			return input.Refuse("filter", "must have text that is not empty for %.64q, or else leave it out", name)
		}
		(*filter)[name] = values
		if !filter.Parsed().Query().Has(name) {
			return input.Refuse("filter", "has the unknown field %.64q; it takes the filters of /v1/actions", name)
		}
	}
	return nil
}

func decodeActionRefs(d *jsontext.Decoder, refs *[]wire.ActionRef) error {
	objects, err := readList(d, readRaw)
	if err != nil || objects == nil {
		return err
	}
	*refs = make([]wire.ActionRef, len(objects))
	for i, object := range objects {
		if json.Unmarshal(object, &(*refs)[i], json.RejectUnknownMembers(true)) != nil {
			return input.Refuse("actions", "must have objects with the texts kind, key and id alone, unlike entry %d", i+1)
		}
	}
	return nil
}
