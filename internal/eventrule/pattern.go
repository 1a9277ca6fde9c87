package eventrule

import (
	"strings"
	"unicode"

	"github.com/unless/unless/internal/input"
)

// checkPattern refuses a pattern that would never match what its writer meant.
func checkPattern(pattern string) error {
	if pattern == "" {
		return input.Refuse("event", `is missing: give an event's type or a subject, such as "order.placed"`)
	}
	parts := strings.Split(pattern, ".")
	for i, part := range parts {
		switch {
		case part == "":
			return input.Refuse("event", "%q has a dot with nothing before or after it", pattern)
		case strings.ContainsFunc(part, unicode.IsSpace):
			return input.Refuse("event", "%q has white space; a rule has one pattern", pattern)
		case len(part) > 1 && strings.ContainsAny(part, "*>"):
			return input.Refuse("event", `%q has a wildcard within a word; it must stand alone, as in "order.*"`, pattern)
		case part == ">" && i < len(parts)-1:
			return input.Refuse("event", `%q has ">" before its end; use "*" for one word`, pattern)
		}
	}
	return nil
}

// ownPrefix begins the type of each event that a subscription sends.
const ownPrefix = "unless."

// Matches reports whether a rule with this pattern takes an event of this type. A subscription's event needs a pattern
// that asks for it by its first word. Otherwise a rule for ">" would answer its own commands' events without end.
func Matches(pattern, eventType string) bool {
	if strings.HasPrefix(eventType, ownPrefix) && !strings.HasPrefix(pattern, ownPrefix) {
		return false
	}
	return matches(pattern, eventType)
}

// matches reports whether a pattern covers a type. As in NATS, "*" is one word and a final ">" is one or more.
func matches(pattern, eventType string) bool {
	for {
		wanted, restOfPattern, patternGoesOn := strings.Cut(pattern, ".")
		word, restOfType, typeGoesOn := strings.Cut(eventType, ".")
		switch {
		case wanted == ">":
			return true
		case wanted != "*" && wanted != word:
			return false
		case !patternGoesOn || !typeGoesOn:
			return patternGoesOn == typeGoesOn
		}
		pattern, eventType = restOfPattern, restOfType
	}
}
