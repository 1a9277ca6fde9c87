package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"slices"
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
	// anyone says that it needs no secret.
	anyone bool
	// inForce ends when a reload takes away any of what the secret may do.
	inForce  context.Context
	withdraw context.CancelFunc
}

func newCredential(secret string, grant access.Grant) credential {
	c := credential{hash: sha256.Sum256([]byte(secret)), grant: grant, anyone: secret == ""}
	c.inForce, c.withdraw = context.WithCancel(context.Background())
	return c
}

// credentials has one, for anyone, if the server asks for no token.
type credentials []credential

func (c credentials) askForToken() bool { return !c[0].anyone }

func newCredentials(main string, named []Token) (all credentials, err error) {
	if err := access.CheckSecret("token", main); err != nil {
		return nil, err
	}
	if main != "" || len(named) == 0 {
		all = append(all, newCredential(main, fullAccess()))
	}
	for i, token := range named {
		grant, err := access.NewGrant(token.Name, token.Secret, token.Roles, token.Kinds)
		if err != nil {
			return nil, fmt.Errorf("%w (in Tokens[%d])", err, i)
		}
		next := newCredential(token.Secret, grant)
		for _, other := range all {
			if other.grant.Name == token.Name || other.hash == next.hash {
				return nil, input.Refuse("token", "%q has the name or the secret of another token; each needs its own", token.Name)
			}
		}
		all = append(all, next)
	}
	return all, nil
}

// succeed keeps in force the earlier credentials that have lost nothing, and returns the others.
func (c credentials) succeed(earlier credentials) (withdrawn credentials) {
	for _, old := range earlier {
		i := slices.IndexFunc(c, func(next credential) bool { return next.hash == old.hash })
		if i >= 0 && c[i].grant.Covers(old.grant) {
			c[i].inForce, c[i].withdraw = old.inForce, old.withdraw
		} else {
			withdrawn = append(withdrawn, old)
		}
	}
	return withdrawn
}

// identify returns the credential of the request's token, and whether that is a valid one.
func (c credentials) identify(r *http.Request) (_ credential, valid bool) {
	if !c.askForToken() {
		return c[0], true
	}
	_, given, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = strings.TrimSpace(rest)
	}
	hash := sha256.Sum256([]byte(given))
	for _, known := range c {
		if subtle.ConstantTimeCompare(hash[:], known.hash[:]) == 1 {
			return known, true
		}
	}
	return credential{grant: noAccess(), inForce: context.Background()}, false
}
