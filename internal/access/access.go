// Package access says what a token of the HTTP API may do. The server and its configuration file check tokens alike with it.
package access

import (
	"slices"
	"strings"

	"github.com/unless/unless/internal/input"
)

// Role has the values of server.Role, which explains them.
type Role string

// The roles.
const (
	Read     Role = "read"
	Schedule Role = "schedule"
	Work     Role = "work"
	Admin    Role = "admin"
)

// MaxKinds bounds a token's kinds. A list merges a range for each kind and state, and SQLite merges at most 500.
const MaxKinds = 32

// Grant is what one token may do.
type Grant struct {
	Name  string
	Roles []Role
	// Kinds is nil if the token reaches every kind.
	Kinds []string
}

// NewGrant checks a named token. Its errors quote no value, as a secret may have been put in the wrong place.
func NewGrant[R ~string](name, secret string, roles []R, kinds []string) (Grant, error) {
	g := Grant{Name: name, Kinds: slices.Clone(kinds)}
	slices.Sort(g.Kinds)
	g.Kinds = slices.Compact(g.Kinds)
	for _, role := range roles {
		g.Roles = append(g.Roles, Role(role))
	}
	const nameSyntax = "1 to 64 letters, digits, '_' or '-'"
	switch {
	case !validName(name):
		return Grant{}, input.Refuse("name", "must have %s", nameSyntax)
	case secret == "":
		return Grant{}, input.Refuse("secret", `is missing; "openssl rand -hex 32" makes one`)
	case len(roles) == 0 || slices.ContainsFunc(g.Roles, func(r Role) bool { return r != Read && r != Schedule && r != Work && r != Admin }):
		return Grant{}, input.Refuse("roles", `must list one or more of "read", "schedule", "work" and "admin"`)
	case kinds != nil && len(kinds) == 0, len(g.Kinds) > MaxKinds:
		return Grant{}, input.Refuse("kinds", "must list 1 to %d kinds; leave it out to allow every kind", MaxKinds)
	case slices.ContainsFunc(kinds, func(kind string) bool { return !validName(kind) }):
		return Grant{}, input.Refuse("kinds", "must each have %s", nameSyntax)
	}
	return g, CheckSecret("secret", secret)
}

func validName(name string) bool { return input.ValidateName("name", name) == nil }

// CheckSecret refuses what cannot be sent in a header.
func CheckSecret(field, secret string) error {
	if strings.TrimSpace(secret) != secret || strings.ContainsFunc(secret, func(c rune) bool { return c < ' ' || c == 0x7f }) {
		return input.Refuse(field, "has a control character, or a space at one end, so no client could send it")
	}
	return nil
}

// HasAny reports whether the token has one of the roles. An admin has them all.
func (g Grant) HasAny(roles ...Role) bool {
	return slices.ContainsFunc(g.Roles, func(r Role) bool { return r == Admin || slices.Contains(roles, r) })
}

// Limited reports whether the token reaches only some kinds.
func (g Grant) Limited() bool { return g.Kinds != nil }

// Reaches reports whether the token may use a kind. The empty kind stands for all, which a limited token does not reach.
func (g Grant) Reaches(kind string) bool { return !g.Limited() || slices.Contains(g.Kinds, kind) }

// Covers reports whether the token may do all that another may.
func (g Grant) Covers(other Grant) bool {
	lacksRole := slices.ContainsFunc(other.Roles, func(r Role) bool { return !g.HasAny(r) })
	lacksKind := slices.ContainsFunc(other.Kinds, func(kind string) bool { return !g.Reaches(kind) })
	return !lacksRole && !lacksKind && (other.Limited() || !g.Limited())
}
