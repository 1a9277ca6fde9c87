package project

import (
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/unless/unless/internal/record"
	"github.com/unless/unless/internal/test/testkit"
)

// format3Fields lists each field that a record of format 3 can have. Like the fixture, it is never rewritten.
const format3Fields = "testdata/format3-fields.txt"

// storedFields adds a line for each numbered field within a type: its path by name, its number, and its sort of value.
func storedFields(lines map[string]bool, path string, of reflect.Type) {
	for of.Kind() == reflect.Pointer || of.Kind() == reflect.Slice {
		of = of.Elem()
	}
	if of.Kind() != reflect.Struct {
		return
	}
	for field := range of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		number, _, _ := strings.Cut(field.Tag.Get("cbor"), ",")
		switch {
		case field.Anonymous && name == "":
			storedFields(lines, path, field.Type)
		case name != "" && name != "-" && number != "-":
			lines[fmt.Sprintf("%s%s %q %s", path, name, number, field.Type.Kind())] = true
			// An event in the past is stored as any other is.
			if path+name != "past.event" {
				storedFields(lines, path+name+".", field.Type)
			}
		}
	}
}

// The fixture cannot tell of a field that is new, which a process of format 3 would take for damage.
func TestTheFieldsOfFormat3AreFrozen(t *testing.T) {
	t.Parallel()
	fields := map[string]bool{}
	storedFields(fields, "", reflect.TypeFor[record.Document]())
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(format3Fields))(t))) {
		line = strings.TrimSpace(line)
		if !fields[line] {
			t.Errorf("records have the field %s, which the code no longer reads", line)
		}
		delete(fields, line)
	}
	for _, line := range slices.Sorted(maps.Keys(fields)) {
		t.Errorf("format 3 has no field %s, so it needs a new format: see docs/format.md#how-the-format-grows", line)
	}
}
