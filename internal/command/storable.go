package command

import (
	"reflect"
	"unicode/utf8"

	"github.com/unless/unless/internal/input"
)

// encoding/json reports no error for a struct whose fields it cannot see, or for
// a string that is not UTF-8. It writes {} for the one, and mends the other.

// CheckPayloadType refuses a type of which JSON would store nothing, or that has such a part.
func CheckPayloadType[T any]() error {
	return checkType(reflect.TypeFor[T](), map[reflect.Type]bool{})
}

func checkType(t reflect.Type, seen map[reflect.Type]bool) error {
	// A type that only decodes itself will do for a process that only handles.
	if seen[t] || encodesItself(reflect.PointerTo(t)) || decodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkType(t.Elem(), seen)
	case reflect.Struct:
		fields := fieldsOf(t)
		for _, f := range fields {
			if err := checkType(f.goType, seen); err != nil {
				return err
			}
		}
		return checkStoresSomething(t, fields)
	default:
		return nil
	}
}

func checkStoresSomething(t reflect.Type, fields []field) error {
	if len(fields) > 0 || t.Size() == 0 {
		return nil
	}
	return input.Refuse("payload", "would lose its data: JSON stores no field of %s; "+
		"export its fields, or give it MarshalJSON and UnmarshalJSON", t)
}

// valueCheck finds what JSON has lost of a value that it has encoded, which therefore has no cycle.
type valueCheck map[reflect.Type][]field

func (c valueCheck) check(v reflect.Value) error {
	if !v.IsValid() || v.Kind() != reflect.Interface && encodesItself(v.Type()) {
		return nil
	}
	if v.CanAddr() && encodesItself(reflect.PointerTo(v.Type())) {
		return nil
	}
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return input.Refuse("payload", "has a string that is not valid UTF-8; use []byte for other data")
		}
	case reflect.Pointer, reflect.Interface:
		return c.check(v.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		return c.checkItems(v)
	case reflect.Struct:
		return c.checkStruct(v)
	default:
	}
	return nil
}

func (c valueCheck) checkItems(v reflect.Value) error {
	if v.Kind() != reflect.Map && v.Type().Elem().Kind() == reflect.Uint8 {
		return nil
	}
	for key, item := range v.Seq2() {
		if err := c.check(key); err != nil {
			return err
		}
		if err := c.check(item); err != nil {
			return err
		}
	}
	return nil
}

func (c valueCheck) checkStruct(v reflect.Value) error {
	t := v.Type()
	if c[t] == nil {
		c[t] = fieldsOf(t)
	}
	for _, f := range c[t] {
		value, err := v.FieldByIndexErr(f.index)
		if err != nil || f.optional && value.IsZero() {
			continue // It is left out, or is in an embedded struct that is nil.
		}
		if err := c.check(value); err != nil {
			return err
		}
	}
	return checkStoresSomething(t, c[t])
}
