package config

import (
	"errors"
	"strings"
	"testing"
)

func TestAKeyThatDoesNotFitIsNamedHoweverItIsWritten(t *testing.T) {
	const token = "[tokens.a]\nsecret = 'hunter2'\nroles = ['read']\n"
	for _, c := range []struct{ text, want string }{
		{"[kinds]\n\na = { pull = true, rat = 'hunter2' }", `line 3: kinds.a: "rat" is unknown`},
		{"kinds = { 'é' = {}, b = { pull = 'hunter2' } }", "line 1: kinds.b: pull must be true or false"},
		{"kinds = { a = {\npull = true,\nsubject = 1 } }", "line 3: kinds.a: subject must be text"},
		{"\nkinds.a.rat.b = 1\nkinds.a.rat.c = 1", `line 2: kinds.a: "rat" is unknown`},
		{"\n[kinds.a.rat]\nb = 1", `line 2: kinds.a: "rat" is unknown`},
		{"\n[kinds.a.rate]", "line 2: kinds.a: rate must be a count"},
		{"\n[kinds.a.rate]\nb = 1", "line 2: kinds.a: rate must be a count"},
		{"\n[kinds.a.pull]", "line 2: kinds.a: pull must be true or false"},
		{"\n[kinds.a.concurrency]", "line 2: kinds.a: concurrency must be a whole number"},
		{"\n[kinds.a.max_attempts]", "line 2: kinds.a: max_attempts must be a whole number"},
		{"[kinds.a]\nconcurrency = 1.5", "line 2: kinds.a: concurrency must be a whole number"},
		{"[kinds.a]\nsubject = 2027-01-01", "line 2: kinds.a: subject must be text"},
		{"[kinds.a]\nsubject = []\npull = true", "line 2: kinds.a: subject must be text"},
		{"[kinds.z]\n[kinds.a]\nsubject = [[]]\npull = true", "line 3: kinds.a: subject must be text"},
		{"[kinds.z]\n[kinds.a]\nsubject = {}\npull = true", "line 3: kinds.a: subject must be text"},
		{"[kinds.a]\nsubject = ''", "line 2: kinds.a: subject is empty"},
		{"[kinds.a]\ntimeout = ''", "line 2: kinds.a: timeout must be a duration"},
		{"[kinds.a]\npull = true\nPull = false", `line 3: kinds.a: "Pull" is unknown`},
		{"\n[Kinds.a]\npull = true", `line 2: "Kinds" is unknown`},
		{"\n[[kinds.a]]", "line 2: kinds.a: must be a table"},
		{"[kinds]\na = 1", "line 2: kinds.a: must be a table"},
		{"[kinds]\na = [{ pull = true }]", "line 2: kinds.a: must be a table"},
		{"\n[server]\nlisten = 1", `line 2: "server" is unknown`},
		{"[tokens.a]\nsecret = 'hunter2'\nrole = ['read']", `line 3: tokens.a: "role" is unknown`},
		{token + "kinds = [\n'a',\n1]", "line 4: tokens.a: kinds must be a list"},
		{token + "kinds = [['a']]", "line 4: tokens.a: kinds must be a list"},
		{token + "[tokens.a.kinds]", "line 4: tokens.a: kinds must be a list"},
		{token + "[[tokens.a.kinds]]", "line 4: tokens.a: kinds must be a list"},
	} {
		for _, text := range []string{c.text, "\uFEFF" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			_, err := read(text)
			mistakes, _ := errors.AsType[Mistakes](err)
			if len(mistakes) != 1 || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q\n got %v\nwant %s", text, err, c.want)
			}
		}
	}
}

func TestUnknownKeysAndBadValuesAreReportedTogether(t *testing.T) {
	_, err := read("listen = 1\n[kinds.a]\nrate = 'often'\nrat = 1\ntimeout = 'soon'")
	if mistakes, _ := errors.AsType[Mistakes](err); len(mistakes) != 4 {
		t.Errorf("got %v", err)
	}
}
