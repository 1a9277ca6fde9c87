package record

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/unless/unless/action"
)

// field is a stored field of a struct, as its JSON tag describes it.
type field struct {
	// key is the quoted name and its colon.
	key      string
	index    []int
	omitZero bool
	// inner has the fields of the struct that this one is, points to or lists.
	inner []field
}

var (
	documentFields = fieldsOf(reflect.TypeFor[Document]())
	tagsType       = reflect.TypeFor[action.Tags]()
)

func fieldsOf(t reflect.Type) (fields []field) {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(t) {
		name, option, _ := strings.Cut(f.Tag.Get("json"), ",")
		isEventTime := t == reflect.TypeFor[action.Event]() && name == "at" // The record has that.
		if name != "" && name != "-" && !isEventTime {
			fields = append(fields, field{key: `"` + name + `":`, index: f.Index, omitZero: option != "", inner: fieldsOf(f.Type)})
		}
	}
	return fields
}

// codec writes or reads a document in under half the time of encoding/json. It writes the very bytes
// that encoding/json would. It reads only those: at anything else it gives up, and encoding/json takes over.
type codec struct {
	// text is the output so far, or the input that is left.
	text   []byte
	gaveUp bool
}

func (c *codec) put(s string) { c.text = append(c.text, s...) }

// write takes a struct with no stored fields to be tags or a time, as read does.
func (c *codec) write(v reflect.Value, fields []field) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		c.writeString(v.String())
	case kind == reflect.Bool:
		c.text = strconv.AppendBool(c.text, v.Bool())
	case v.CanInt():
		c.text = strconv.AppendInt(c.text, v.Int(), 10)
	case v.CanUint():
		c.text = strconv.AppendUint(c.text, v.Uint(), 10)
	case kind == reflect.Pointer:
		c.write(v.Elem(), fields)
	case kind == reflect.Slice:
		c.put("[")
		for i := range v.Len() {
			c.writeComma()
			c.write(v.Index(i), fields)
		}
		c.put("]")
	case v.Type() == tagsType:
		encoded, _ := v.Addr().Interface().(*action.Tags).MarshalJSON() // Strings cannot fail.
		c.text = append(c.text, encoded...)
	case fields == nil:
		c.text = append(timeIn(v).AppendFormat(append(c.text, '"'), time.RFC3339Nano), '"')
	default:
		c.put("{")
		for i := range fields {
			if f, value := &fields[i], v.FieldByIndex(fields[i].index); !f.omitZero || !isEmpty(value, f) {
				c.writeComma()
				c.put(f.key)
				c.write(value, f.inner)
			}
		}
		c.put("}")
	}
}

func (c *codec) writeComma() {
	if last := c.text[len(c.text)-1]; last != '{' && last != '[' {
		c.put(",")
	}
}

func timeIn(v reflect.Value) *time.Time { return v.Addr().Interface().(*time.Time) }

func isEmpty(v reflect.Value, f *field) bool {
	if v.Kind() == reflect.Struct && f.inner == nil && v.Type() != tagsType {
		return timeIn(v).IsZero()
	}
	return v.IsZero() || v.Kind() == reflect.Slice && v.Len() == 0
}

func (c *codec) writeString(s string) {
	if isPlain(s) {
		c.text = append(append(append(c.text, '"'), s...), '"')
		return
	}
	var escaped bytes.Buffer
	encoder := json.NewEncoder(&escaped)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(s) // A string and a buffer cannot fail.
	c.text = append(c.text, bytes.TrimSuffix(escaped.Bytes(), []byte("\n"))...)
}

func isPlain[T string | []byte](s T) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] >= utf8.RuneSelf || s[i] == '"' || s[i] == '\\' {
			return false
		}
	}
	return true
}

// take reads s if it is next.
func (c *codec) take(s string) bool {
	found := len(c.text) >= len(s) && string(c.text[:len(s)]) == s
	if found {
		c.text = c.text[len(s):]
	}
	return found
}

func (c *codec) need(ok bool) {
	if !ok {
		c.gaveUp, c.text = true, nil
	}
}

func (c *codec) read(v reflect.Value, fields []field) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		v.SetString(c.readString())
	case kind == reflect.Bool:
		c.need(c.take("true"))
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(c.readNumber())
	case v.CanUint():
		v.SetUint(uint64(c.readNumber()))
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		c.read(v.Elem(), fields)
	case kind == reflect.Slice:
		c.need(c.take("["))
		for i := 0; i == 0 || c.take(","); i++ {
			v.Grow(1)
			v.SetLen(i + 1)
			c.read(v.Index(i), fields)
		}
		c.need(c.take("]"))
	case v.Type() == tagsType:
		var tags []string
		c.read(reflect.ValueOf(&tags).Elem(), nil)
		*v.Addr().Interface().(*action.Tags) = action.NewTags(tags...)
	case fields == nil:
		c.need(timeIn(v).UnmarshalJSON(c.quoted()) == nil)
	default:
		if c.take("{}") {
			return
		}
		more := c.take("{")
		for i := 0; more && i < len(fields); i++ {
			if f := &fields[i]; c.take(f.key) {
				c.read(v.FieldByIndex(f.index), f.inner)
				if more = c.take(","); !more && c.take("}") {
					return
				}
			}
		}
		c.need(false)
	}
}

func (c *codec) readString() string {
	token := c.quoted()
	if len(token) >= 2 && isPlain(token[1:len(token)-1]) {
		return string(token[1 : len(token)-1])
	}
	var unescaped string
	c.need(json.Unmarshal(token, &unescaped) == nil)
	return unescaped
}

// quoted reads a string, and returns it with its quotes.
func (c *codec) quoted() (token []byte) {
	for i := 1; i < len(c.text) && c.text[0] == '"'; i++ {
		switch c.text[i] {
		case '\\':
			i++
		case '"':
			token, c.text = c.text[:i+1], c.text[i+1:]
			return token
		}
	}
	c.need(false)
	return nil
}

// readNumber reads only what is not negative, as no stored number is.
func (c *codec) readNumber() int64 {
	digits := 0
	for digits < len(c.text) && c.text[digits] >= '0' && c.text[digits] <= '9' {
		digits++
	}
	n, err := strconv.ParseInt(string(c.text[:digits]), 10, 64)
	leadingZero := digits > 1 && c.text[0] == '0'
	c.text = c.text[digits:]
	c.need(err == nil && !leadingZero)
	return n
}
