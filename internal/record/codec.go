package record

import (
	"bytes"
	"encoding/json"
	"strconv"
	"time"
	"unicode/utf8"
)

// codec writes or reads JSON by walking the fields that walks.go lists, several times
// faster than reflection. It writes the very bytes that encoding/json would. It
// reads only those: at anything else it gives up, and encoding/json takes over.
type codec struct {
	// text is the output so far, or the input that is left.
	text    []byte
	reading bool
	// first says that the object being walked has had no field yet.
	first  bool
	gaveUp bool
}

// presence says whether a field is written when it is zero.
type presence bool

const (
	always  presence = true
	nonZero presence = false
)

// literal writes s, or reads it if it is next.
func (c *codec) literal(s string) bool {
	if !c.reading {
		c.text = append(c.text, s...)
		return true
	}
	if len(c.text) < len(s) || string(c.text[:len(s)]) != s {
		return false
	}
	c.text = c.text[len(s):]
	return true
}

func (c *codec) need(ok bool) {
	if !ok {
		c.gaveUp, c.text = true, nil
	}
}

// field passes a field's name, and reports whether its value follows.
func (c *codec) field(name string, write bool) bool {
	if !c.reading && !write {
		return false
	}
	before := c.text
	if (c.first || c.literal(",")) && c.literal(`"`) && c.literal(name) && c.literal(`":`) {
		c.first = false
		return true
	}
	c.text = before
	return false
}

func (c *codec) object(fields func()) {
	c.need(c.literal("{"))
	c.first = true
	fields()
	c.first = false
	c.need(c.literal("}"))
}

func (c *codec) flag(name string, value *bool) {
	if c.field(name, *value) {
		c.need(c.literal("true"))
		if c.reading {
			*value = true
		}
	}
}

func (c *codec) time(name string, value *time.Time, when presence) {
	switch {
	case !c.field(name, when == always || !value.IsZero()):
	case c.reading:
		c.need(value.UnmarshalJSON(c.quoted()) == nil)
	default:
		c.text = append(value.AppendFormat(append(c.text, '"'), time.RFC3339Nano), '"')
	}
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

func text[T ~string](c *codec, name string, value *T, when presence) {
	if !c.field(name, when == always || *value != "") {
		return
	}
	if !c.reading {
		c.writeString(string(*value))
	} else if token := c.quoted(); len(token) >= 2 && isPlain(token[1:len(token)-1]) {
		*value = T(token[1 : len(token)-1])
	} else {
		var unescaped string
		c.need(json.Unmarshal(token, &unescaped) == nil)
		*value = T(unescaped)
	}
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

// number reads only what is not negative, as no stored number is.
func number[T ~int | ~int64 | ~uint64](c *codec, name string, value *T, when presence) {
	switch {
	case !c.field(name, when == always || *value != 0):
	case c.reading:
		digits := 0
		for digits < len(c.text) && c.text[digits] >= '0' && c.text[digits] <= '9' {
			digits++
		}
		n, err := strconv.ParseUint(string(c.text[:digits]), 10, 63)
		leadingZero := digits > 1 && c.text[0] == '0'
		*value, c.text = T(n), c.text[digits:]
		c.need(err == nil && !leadingZero)
	case *value < 0:
		c.text = strconv.AppendInt(c.text, int64(*value), 10)
	default:
		c.text = strconv.AppendUint(c.text, uint64(*value), 10)
	}
}

// optional walks an object that may be nil.
func optional[T any](c *codec, name string, value **T, fields func(*codec, *T)) {
	if !c.field(name, *value != nil) {
		return
	}
	if c.reading {
		*value = new(T)
	}
	c.object(func() { fields(c, *value) })
}

// list walks a list of objects, which is left out if it is empty.
func list[T any](c *codec, name string, values *[]T, fields func(i int)) {
	if !c.field(name, len(*values) > 0) {
		return
	}
	c.need(c.literal("["))
	for i := 0; i == 0 || (c.reading || i < len(*values)) && c.literal(","); i++ {
		if c.reading {
			*values = append(*values, *new(T))
		}
		c.object(func() { fields(i) })
	}
	c.need(c.literal("]"))
}
