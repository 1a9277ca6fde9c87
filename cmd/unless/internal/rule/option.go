package rule

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/template"
)

// reason is the one text option that names nothing, so it may be empty.
const reason = "reason"

// doubledBraces matches a placeholder as other template languages write it.
var doubledBraces = regexp.MustCompile(
	`\{\{\s*\.?(data|id|type|source|subject|time|extensions|headers)(\.[^{}]*)?\s*\}\}`)

// barePath matches a text that begins as a path does, and so has lost its braces.
var barePath = regexp.MustCompile(`^(data|extensions|headers)\.`)

// option is a field of a request, with the value that a rule gives it.
type option struct {
	field
	// texts has the option's text, or those of its list.
	texts []template.Text
	// namesList says that the one text is the path of a list in the event.
	namesList bool
	json      template.JSON
	steps     []step
}

// parseOption takes a value as a TOML decoder gives it. Its error continues a sentence that begins with the option.
func parseOption(f field, value any) (option, error) {
	o := option{field: f}
	var err error
	switch f.shape() {
	case shapeJSON:
		if o.json, err = template.ParseJSON(value); err != nil {
			err = fmt.Errorf("is not valid: %w", err)
		}
	case shapeList:
		err = o.parseList(value)
	case shapeSteps:
		err = o.parseSteps(value)
	default:
		err = o.parseSingle(value)
	}
	return o, err
}

func (o *option) parseSingle(value any) error {
	switch v := value.(type) {
	case string:
		return o.addText(v)
	case bool:
		if o.shape() == shapeBool {
			return o.addText(strconv.FormatBool(v))
		}
	case int64:
		if o.goType == reflect.TypeFor[*int]() || o.goType == reflect.TypeFor[int]() {
			return o.addText(strconv.FormatInt(v, 10))
		}
	case time.Time:
		if o.goType == reflect.TypeFor[time.Time]() {
			return o.addText(v.Format(time.RFC3339Nano))
		}
	}
	if o.shape() == shapeBool {
		return errors.New("must be true or false")
	}
	return fmt.Errorf("must be %s, in quotes", o.values().expected)
}

func (o *option) parseList(value any) error {
	refusal := errors.New(`must be a list of texts, such as ["shop:{data.shop}"], or name one, as "{data.tags}" does`)
	switch v := value.(type) {
	case string:
		if o.addText(v) != nil || !o.texts[0].IsOnePlaceholder() {
			return refusal
		}
		o.namesList = true
	case []any:
		for _, entry := range v {
			text, ok := entry.(string)
			if !ok {
				return refusal
			}
			if err := o.addText(text); err != nil {
				return err
			}
		}
	default:
		return refusal
	}
	return nil
}

func (o *option) addText(written string) error {
	text, err := template.ParseText(written)
	if err != nil {
		return fmt.Errorf("is not a valid template: %w", err)
	}
	_, isConstant := text.Constant()
	switch {
	case o.name == reason:
	case written == "":
		return errors.New("is empty; fill it in or remove it")
	case isConstant && doubledBraces.MatchString(written):
		return errors.New("would be the same for every event; write a placeholder in single braces, as in {data.order}")
	case isConstant && barePath.MatchString(written):
		return fmt.Errorf("would be the same for every event; put the path in braces, as in %q", "{"+written+"}")
	}
	o.texts = append(o.texts, text)
	return nil
}

// paths returns those of the option's placeholders. It has none for a payload.
func (o option) paths() []string {
	var paths []string
	for _, text := range o.texts {
		paths = slices.Concat(paths, text.Paths())
	}
	for _, part := range slices.Concat(o.steps...) {
		paths = slices.Concat(paths, part.paths())
	}
	return paths
}

// fill sets the option in a request, from an event.
func (o option) fill(request reflect.Value, event *template.Fields) error {
	if o.shape() == shapeSteps {
		return o.fillSteps(request, event)
	}
	if o.shape() == shapeJSON {
		payload, err := o.json.Fill(event)
		if err != nil {
			return fmt.Errorf("%s: %w", o.name, err)
		}
		o.set(request, json.RawMessage(payload))
		return nil
	}
	texts, err := o.fillTexts(event)
	if err != nil {
		return fmt.Errorf("%s: %w", o.name, err)
	}
	if o.setTexts(request, texts) != nil {
		return o.badValue()
	}
	return nil
}

func (o option) fillTexts(event *template.Fields) ([]string, error) {
	if o.namesList {
		return o.texts[0].FillList(event)
	}
	fill := template.Text.Fill
	if o.name == reason {
		fill = template.Text.FillProse
	}
	texts := make([]string, len(o.texts))
	for i, text := range o.texts {
		var err error
		if texts[i], err = fill(text, event); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// fillSample sets the option in a request, with a good value in place of each template.
func (o option) fillSample(request reflect.Value, now time.Time) error {
	if o.shape() == shapeSteps {
		return o.fillSampleSteps(request, now)
	}
	if o.shape() == shapeJSON {
		return nil
	}
	texts := make([]string, len(o.texts))
	for i, text := range o.texts {
		constant, isConstant := text.Constant()
		switch {
		case isConstant:
			texts[i] = constant
		case o.shape() == shapeList:
			// Each entry counts against the limit, so they must differ.
			texts[i] = fmt.Sprint(o.values().sample, i)
		default:
			texts[i] = cmp.Or(o.values().sample, now.Format(time.RFC3339))
		}
	}
	return o.setTexts(request, texts)
}

func (o option) setTexts(request reflect.Value, texts []string) error {
	if o.shape() == shapeList {
		o.set(request, action.NewTags(texts...))
		return nil
	}
	return o.setText(request, texts[0])
}

// badValue is the cause for an event that gives the option a value which it cannot have.
func (o option) badValue() error {
	return fmt.Errorf("%s: %s must give %s", o.name, strings.Join(o.paths(), " and "), o.values().expected)
}
