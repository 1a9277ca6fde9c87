package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/internal/input"
)

// Role is a set of routes that a token may use.
type Role string

const (
	// RoleRead allows every read, payloads included, and the dashboard.
	RoleRead Role = "read"
	// RoleSchedule allows scheduling, cancelling and changing actions and series.
	RoleSchedule Role = "schedule"
	// RoleWork allows claiming, renewing and finishing jobs.
	RoleWork Role = "work"
	// RoleAdmin allows everything. It alone may erase, repair, and pause a kind or the cleaning.
	RoleAdmin Role = "admin"
)

// Token is a named secret, and what its holder may do.
type Token struct {
	// Name appears in refusals. It has 1 to 64 letters, digits, '_' or '-'.
	Name string
	// Secret is what the client sends, in the same ways as [Config.Token]. No two tokens may have the same one.
	Secret string
	// Roles says what the token may do. It needs at least one role.
	Roles []Role
	// Kinds limits the token to 1 to 32 kinds. If it is nil, the token reaches every kind.
	Kinds []string
}

// fullAccess belongs to [Config.Token], and to every caller of a server that has no token.
func fullAccess() access.Grant { return access.Grant{Roles: []access.Role{access.Admin}} }

// noAccess has no role and reaches no kind.
func noAccess() access.Grant { return access.Grant{Kinds: []string{}} }

type credential struct {
	// A hash is compared, so that the time it takes tells nothing of the secret's length.
	hash  [sha256.Size]byte
	grant access.Grant
}

// credentials is empty if the server asks for no token.
type credentials []credential

func newCredentials(main string, named []Token) (all credentials, err error) {
	if err := access.CheckSecret("token", main); err != nil {
		return nil, err
	}
	if main != "" {
		all = append(all, credential{sha256.Sum256([]byte(main)), fullAccess()})
	}
	for i, token := range named {
		grant, err := access.NewGrant(token.Name, token.Secret, token.Roles, token.Kinds)
		if err != nil {
			return nil, fmt.Errorf("%w (in Tokens[%d])", err, i)
		}
		hash := sha256.Sum256([]byte(token.Secret))
		for _, other := range all {
			if other.grant.Name == token.Name || other.hash == hash {
				return nil, input.Refuse("token", "%q has the name or the secret of another token; each needs its own", token.Name)
			}
		}
		all = append(all, credential{hash, grant})
	}
	return all, nil
}

// identify returns what the request's token may do, and whether it is a valid one.
func (c credentials) identify(r *http.Request) (grant access.Grant, valid bool) {
	if len(c) == 0 {
		return fullAccess(), true
	}
	_, given, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(rest)
	}
	hash := sha256.Sum256([]byte(given))
	for _, known := range c {
		if subtle.ConstantTimeCompare(hash[:], known.hash[:]) == 1 {
			return known.grant, true
		}
	}
	return noAccess(), false
}
