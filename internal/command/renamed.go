package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// plainName matches what is safe to quote. Any other name may be the key of what once was a map, and so be personal.
var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)

// DecodeWhole is [Decode] that also fails if a field looks renamed: the data has a
// field that the type does not know, and lacks one that the type always writes.
func DecodeWhole[T any](data []byte, into *T) error {
	if decodesStrictly(data, into) {
		return nil
	}
	*into = *new(T)
	if err := Decode(data, into); err != nil {
		return err
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	found := mismatch{fields: map[reflect.Type][]field{}}
	found.compare(value, reflect.TypeFor[T](), nil)
	if found.unknown == "" || found.lacking == "" {
		return nil
	}
	return fmt.Errorf("a field looks renamed: the JSON has %s, which %s does not know, and lacks %s; "+
		"keep the old field in the type, or tag the new one omitempty if it may be missing",
		found.unknown, reflect.TypeFor[T](), found.lacking)
}

// decodesStrictly spares data with no unknown field, which is nearly all, a second reading.
func decodesStrictly(data []byte, into any) (ok bool) {
	defer func() { _ = recover() }() // Decode meets the panic again, and reports it.
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into) == nil && decoder.InputOffset() == int64(len(data))
}

// mismatch has the paths of a field that only the data has, and of one that only the type has.
type mismatch struct {
	unknown, lacking string
	// together says that both are in one object, so no better pair will be found.
	together bool
	fields   map[reflect.Type][]field
}

func (m *mismatch) compare(value any, t reflect.Type, path []string) {
	t = dereference(t)
	if m.together || decodesItself(t) {
		return
	}
	list, _ := value.([]any)
	object, isObject := value.(map[string]any)
	switch kind := t.Kind(); {
	case kind == reflect.Slice || kind == reflect.Array:
		for i, item := range list {
			m.compare(item, t.Elem(), append(path, fmt.Sprintf("[%d]", i)))
		}
	case kind == reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			m.compare(object[key], t.Elem(), append(path, "[*]"))
		}
	case kind == reflect.Struct && isObject:
		m.compareStruct(object, t, path)
	}
}

func (m *mismatch) compareStruct(object map[string]any, t reflect.Type, path []string) {
	if m.fields[t] == nil {
		m.fields[t] = fieldsOf(t)
	}
	fields := m.fields[t]
	present := make([]bool, len(fields))
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(object)) {
		i := fieldNamed(fields, name)
		if i < 0 {
			unknown = append(unknown, name)
			continue
		}
		present[i] = true
		m.compare(object[name], fields[i].goType, append(path, "."+fields[i].name))
	}
	var lacking []string
	for i, f := range fields {
		if present[i] {
			continue
		}
		// No type has both user_id and userId, so that is a rename even of a field that may be left out.
		respelled := slices.ContainsFunc(unknown, func(name string) bool { return sameLetters(name, f.name) })
		if !f.optional || respelled {
			lacking = append(lacking, f.name)
		}
	}
	m.note(path, unknown, lacking)
}

func (m *mismatch) note(path, unknown, lacking []string) {
	if m.together {
		return
	}
	m.together = len(unknown) > 0 && len(lacking) > 0
	if len(unknown) > 0 && (m.together || m.unknown == "") {
		for i, name := range unknown {
			if !plainName.MatchString(name) {
				unknown[i] = "*"
			}
		}
		m.unknown = describeFields(path, unknown)
	}
	if len(lacking) > 0 && (m.together || m.lacking == "") {
		m.lacking = describeFields(path, lacking)
	}
}

func describeFields(path, names []string) string {
	const maxNamed = 4
	var quoted []string
	for _, name := range names[:min(len(names), maxNamed)] {
		quoted = append(quoted, fmt.Sprintf("%q", strings.TrimPrefix(strings.Join(path, "")+"."+name, ".")))
	}
	if len(names) > maxNamed {
		quoted = append(quoted, "more")
	}
	return strings.Join(quoted, " and ")
}

func sameLetters(a, b string) bool {
	separators := strings.NewReplacer("_", "", "-", "")
	return strings.EqualFold(separators.Replace(a), separators.Replace(b))
}
