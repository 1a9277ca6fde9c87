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

func readTokens(doc *document, from sources) (tokens []server.Token) {
	tables, isTable := doc.root["tokens"].(map[string]any)
	if !isTable && doc.root["tokens"] != nil {
		doc.blame([]string{"tokens"}, "tokens must hold a table for each token, such as [tokens.shop]")
	}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		values, isTable := tables[name].(map[string]any)
		t := &table{doc: doc, section: "tokens", name: name, values: values, from: from}
		if !isTable {
			t.blame("", "must be a table, such as [tokens.shop]")
			continue
		}
		token := t.token()
		if i := slices.IndexFunc(tokens, func(other server.Token) bool { return other.Secret == token.Secret }); i >= 0 && token.Secret != "" {
			t.blame(t.given("secret"), "has the same secret as tokens.%s; each needs its own", tokens[i].Name)
		}
		tokens = append(tokens, token)
	}
	return tokens
}

func (t *table) token() server.Token {
	before := len(t.doc.mistakes)
	token := server.Token{Name: t.name, Secret: t.secret("secret"), Roles: list[server.Role](t, "roles"), Kinds: list[string](t, "kinds")}
	t.blameUnknown()
	_, err := access.NewGrant(token.Name, token.Secret, token.Roles, token.Kinds)
	// A setting that could not be read has been reported, and would only be reported again as missing.
	if refused, ok := errors.AsType[*action.InputError](err); ok && len(t.doc.mistakes) == before {
		t.blame(t.given(refused.Field), "%s %s", refused.Field, refused.Problem)
	}
	return token
}

// list returns nil only for a setting that is absent or mistaken, since an empty list must not mean "all".
func list[T ~string](t *table, name string) []T {
	t.known = append(t.known, name)
	raw, present := t.values[name]
	if !present {
		return nil
	}
	items, valid := raw.([]any)
	texts := []T{}
	for _, item := range items {
		text, isText := item.(string)
		texts, valid = append(texts, T(text)), valid && isText
	}
	if !valid {
		t.blame(name, `%s must be a list of texts in quotes, such as ["a", "b"]`, name)
		return nil
	}
	return texts
}
