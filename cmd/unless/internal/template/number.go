package template

import (
	"math/big"
	"regexp"
	"strings"
)

// smallNumber matches the numbers that are cheap to read exactly. An exponent could ask for a billion digits.
var smallNumber = regexp.MustCompile(`^-?\d{1,400}(\.\d{1,400})?([eE][-+]?\d{1,3})?$`)

// exactly reads a JSON number without rounding it, since two large ids can be the same float.
func exactly(number string) (value *big.Rat, ok bool) {
	if !smallNumber.MatchString(number) {
		return nil, false
	}
	return new(big.Rat).SetString(number)
}

func sameNumber(a, b string) bool {
	x, isFirstRead := exactly(a)
	y, isSecondRead := exactly(b)
	return isFirstRead && isSecondRead && x.Cmp(y) == 0
}

// plainIfWhole spells a whole number in digits alone. A sender that keeps its numbers as floats writes 42.0 or 4.2E1,
// and its cancel must find the key of another's 42.
func plainIfWhole(number string) string {
	if !strings.ContainsAny(number, ".eE") {
		return number
	}
	if value, ok := exactly(number); ok && value.IsInt() {
		return value.Num().String()
	}
	return number
}
