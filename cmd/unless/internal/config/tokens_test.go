package config

import (
	"strings"
	"testing"
)

func TestMistakesInTokensNameTheirLine(t *testing.T) {
	const token = "[tokens.a]\nsecret = 'hidden'\n"
	const reader = token + "roles = ['read']\n"
	for text, want := range map[string]string{
		"tokens = 1":                   "line 1: tokens must hold a table",
		"[tokens.a]\nroles = ['read']": "line 1: tokens.a: secret is missing",
		token:                          "line 1: tokens.a: roles must list",
		token + "roles = ['hidden']":   "line 3: tokens.a: roles must list",
		reader + "kinds = []":          "line 4: tokens.a: kinds must list",
		reader + "kinds = 'expire'":    "line 4: tokens.a: kinds must be a list",
		reader + "kind = ['expire']":   `line 4: tokens.a: "kind" is unknown`,
		reader + strings.Replace(reader, ".a", ".b", 1): "line 5: tokens.b: has the same secret as tokens.a",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
