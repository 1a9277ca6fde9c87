package command

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// field is a field of a struct as encoding/json sees it.
type field struct {
	name   string
	index  []int
	goType reflect.Type
	tagged bool
	// optional says that the type's own JSON may lack the field.
	optional bool
}

// fieldsOf returns the fields that a struct has in JSON, with those of the structs that it embeds.
func fieldsOf(t reflect.Type) []field {
	all := declaredFields(t, field{}, nil)
	var visible []field
	for i, f := range all {
		hidden := false
		for j, other := range all {
			hidden = hidden || i != j && other.hides(f)
		}
		if !hidden {
			visible = append(visible, f)
		}
	}
	return visible
}

// hides follows encoding/json: the shallower field wins, and then the tagged one. Equals hide each other.
func (f field) hides(other field) bool {
	if f.name != other.name {
		return false
	}
	if len(f.index) != len(other.index) {
		return len(f.index) < len(other.index)
	}
	return f.tagged || !other.tagged
}

func declaredFields(t reflect.Type, parent field, outer []reflect.Type) (fields []field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for declared := range t.Fields() {
		tag := declared.Tag.Get("json")
		embedsStruct := declared.Anonymous && dereference(declared.Type).Kind() == reflect.Struct
		if tag == "-" || !declared.IsExported() && !embedsStruct {
			continue
		}
		name, rest, _ := strings.Cut(tag, ",")
		f := field{
			name: cmp.Or(name, declared.Name), index: slices.Concat(parent.index, declared.Index),
			goType: declared.Type, tagged: name != "", optional: parent.optional,
		}
		if embedsStruct && name == "" {
			f.optional = f.optional || declared.Type.Kind() == reflect.Pointer
			fields = append(fields, declaredFields(dereference(declared.Type), f, append(outer, t))...)
			continue
		}
		options := strings.Split(rest, ",")
		f.optional = f.optional || slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
		fields = append(fields, f)
	}
	return fields
}

// fieldNamed returns the index of the field that a member is decoded into, or -1.
// It prefers the exact name to one in another case, as encoding/json does.
func fieldNamed(fields []field, name string) int {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func encodesItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func dereference(t reflect.Type) reflect.Type {
	for depth := 0; t.Kind() == reflect.Pointer && depth < maxSearchDepth; depth++ {
		t = t.Elem()
	}
	return t
}
