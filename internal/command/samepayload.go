package command

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// SamePayload reports whether two plain payloads are the same JSON value, however each spells it.
func SamePayload(a, b []byte) bool {
	valueA, okA := decodeValue(a)
	valueB, okB := decodeValue(b)
	if !okA || !okB {
		return bytes.Equal(a, b)
	}
	return sameValue(valueA, valueB)
}

func decodeValue(payload []byte) (value any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(payload))
	decoder.UseNumber() // As floats, two long ids could be equal.
	ok = json.Valid(payload) && decoder.Decode(&value) == nil
	return value, ok
}

func sameValue(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, sameValue)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, sameValue)
	case json.Number:
		b, ok := b.(json.Number)
		return ok && plainNumber(a) == plainNumber(b)
	}
	return a == b
}

// plainNumber gives 100, 100.0 and 1e2 one spelling. It does no arithmetic, which a huge exponent would make slow.
func plainNumber(number json.Number) string {
	text, negative := strings.CutPrefix(strings.ToLower(number.String()), "-")
	mantissa, exponentText, hasExponent := strings.Cut(text, "e")
	exponent, err := strconv.ParseInt(exponentText, 10, 32)
	if hasExponent && err != nil {
		return number.String()
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	// The value is 0.digits times ten to the exponent.
	exponent += int64(len(digits) - len(fraction))
	plain := "0." + strings.TrimRight(digits, "0") + "e" + strconv.FormatInt(exponent, 10)
	if negative {
		return "-" + plain
	}
	return plain
}
