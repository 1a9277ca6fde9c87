package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
)

// Condition holds for an event whose fields all have one of their allowed values. Its zero value always holds.
type Condition struct{ demands []demand }

type demand struct {
	path    path
	allowed []allowed
}

type allowed struct {
	text     Text
	isNumber bool
}

// ParseCondition takes a TOML table from paths to values, or to lists of them. A table within it continues the path,
// so that data.status means the same with quotes around it and without.
func ParseCondition(table map[string]any) (Condition, error) {
	var c Condition
	err := c.addTable("", table)
	return c, err
}

func (c *Condition) addTable(prefix string, table map[string]any) error {
	if len(table) == 0 {
		return errors.New("a table is empty; fill it in or remove it")
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		var err error
		switch value := table[name].(type) {
		case map[string]any:
			err = c.addTable(prefix+name+".", value)
		case []any:
			err = c.add(prefix+name, value)
		default:
			err = c.add(prefix+name, []any{value})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Condition) add(pathText string, values []any) error {
	p, err := parsePath(pathText)
	switch {
	case err != nil:
		return err
	case len(values) == 0:
		return fmt.Errorf("%s has an empty list, which no event would match", pathText)
	case slices.ContainsFunc(c.demands, func(d demand) bool { return d.path.text == pathText }):
		return fmt.Errorf("%s is given twice; to allow several values, give a list", pathText)
	}
	d := demand{path: p}
	for _, value := range values {
		one, err := parseAllowed(value)
		if err != nil {
			return fmt.Errorf("%s: %w", pathText, err)
		}
		d.allowed = append(d.allowed, one)
	}
	c.demands = append(c.demands, d)
	return nil
}

func parseAllowed(value any) (allowed, error) {
	switch v := value.(type) {
	case string:
		text, err := ParseText(v)
		return allowed{text: text}, err
	case bool:
		return allowed{text: Text{literals: []string{fmt.Sprint(v)}}}, nil
	case int64, float64:
		if digits, err := json.Marshal(v); err == nil {
			return allowed{text: Text{literals: []string{string(digits)}}, isNumber: true}, nil
		}
	}
	return allowed{}, errors.New("a value must be text in quotes, a number, true or false")
}

// Holds is false if a field is missing or has another value. It gives an error only if it cannot tell.
func (c Condition) Holds(f *Fields) (bool, error) {
	var unknown error
	for _, d := range c.demands {
		met, err := d.isMet(f)
		switch {
		case err != nil:
			unknown = err
		case !met:
			return false, nil
		}
	}
	return unknown == nil, unknown
}

// Unmet returns the paths whose fields are missing, or have no allowed value.
func (c Condition) Unmet(f *Fields) []string {
	var paths []string
	for _, d := range c.demands {
		if met, err := d.isMet(f); !met && err == nil {
			paths = append(paths, d.path.text)
		}
	}
	return paths
}

func (d demand) isMet(f *Fields) (bool, error) {
	value, err := f.value(d.path)
	if errors.Is(err, errMissing) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	given, ok := textOf(value)
	if !ok {
		return false, nil
	}
	var unknown error
	for _, one := range d.allowed {
		wanted, err := one.text.FillProse(f)
		switch {
		case err != nil:
			unknown = err
		// A number equals the text with its digits, as it does in a key. Senders differ on which they write.
		case given == wanted:
			return true, nil
		case one.isNumber && value.Type == gjson.Number && sameNumber(given, wanted):
			return true, nil
		}
	}
	return false, unknown
}
