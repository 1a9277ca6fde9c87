package decode

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/rules"
	"github.com/unless/unless/internal/wire"
)

var strictStep = json.JoinOptions(
	json.RejectUnknownMembers(true),
	json.WithUnmarshalers(json.JoinUnmarshalers(json.UnmarshalFromFunc(decodePayload), json.UnmarshalFromFunc(decodeTime))),
)

// decodeSteps reads each step by itself, so that a refusal can name the step and its field.
func decodeSteps(d *jsontext.Decoder, steps *[]wire.Step) error {
	objects, err := readList(d, readRaw)
	if err != nil || objects == nil {
		return err
	}
	*steps = make([]wire.Step, len(objects))
	for i, object := range objects {
		if err := readStep(object, &(*steps)[i]); err != nil {
			return rules.RefuseStep(i, err)
		}
	}
	return nil
}

func readStep(object []byte, step *wire.Step) error {
	if kind := jsontext.Value(object).Kind(); kind != jsontext.KindBeginObject {
		return input.Refuse("it", `must be an object such as {"after":"1h"}, not %s`, kindName(kind))
	}
	err := json.Unmarshal(object, step, strictStep)
	if err == nil {
		return nil
	}
	err = whyRefused(err, "it", object, step)
	if unknown, ok := errors.AsType[*wire.Problem](err); ok {
		return input.Refuse("it", "has the unknown field %q; a step takes at, after and payload", unknown.Field)
	}
	return err
}
