package config

import (
	"errors"
	"maps"
	"slices"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/access"
	"github.com/unless/unless/server"
)

// Tokens returns the named tokens, in order.
func (c *Config) Tokens() []server.Token { return c.tokens }

func readTokens(doc *document, settings map[string]tokenSettings, from sources) (tokens []server.Token) {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		t := &table{doc: doc, section: "tokens", name: name, from: from}
		token := t.token(settings[name])
		same := slices.IndexFunc(tokens, func(other server.Token) bool { return other.Secret == token.Secret })
		if same >= 0 && token.Secret != "" {
			t.blame(t.given("secret"), "has the same secret as tokens.%s; each needs its own", tokens[same].Name)
		}
		tokens = append(tokens, token)
	}
	return tokens
}

func (t *table) token(s tokenSettings) server.Token {
	token := server.Token{Name: t.name, Roles: s.Roles, Kinds: s.Kinds}
	token.Secret = t.secret("secret", s.Secret, s.SecretEnv, s.SecretFile)
	// A setting that could not be read has been reported, and would only be reported again as missing.
	if t.hasMistake() {
		return token
	}
	_, err := access.NewGrant(token.Name, token.Secret, token.Roles, token.Kinds)
	if refused, ok := errors.AsType[*action.InputError](err); ok {
		t.blame(t.given(refused.Field), "%s %s", refused.Field, refused.Problem)
	}
	return token
}
