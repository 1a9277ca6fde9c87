package config

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/unless/unless/action"
	"github.com/unless/unless/deliver"
	"github.com/unless/unless/server"
)

// file is all that a configuration may hold.
type file struct {
	Kinds         map[string]kindTable            `toml:"kinds"`
	Sources       map[string]sourceSettings       `toml:"sources"`
	Subscriptions map[string]subscriptionSettings `toml:"subscriptions"`
	Tokens        map[string]tokenSettings        `toml:"tokens"`
}

// kindTable is one [kinds.NAME].
type kindTable struct {
	kindSettings
	// On has the rules. The decoder takes anything here, since a rule's settings depend on its command.
	On any `toml:"on"`
}

// kindSettings is a kind's table without its rules. It can be compared.
type kindSettings struct {
	Webhook           string             `toml:"webhook"`
	WebhookEnv        string             `toml:"webhook_env"`
	WebhookFile       string             `toml:"webhook_file"`
	Secret            string             `toml:"secret"`
	SecretEnv         string             `toml:"secret_env"`
	SecretFile        string             `toml:"secret_file"`
	RetryAfter        deliver.RetryScope `toml:"retry_after"`
	Output            bool               `toml:"output"`
	Subject           string             `toml:"subject"`
	RequireStream     bool               `toml:"require_stream"`
	Pull              bool               `toml:"pull"`
	Timeout           durationText       `toml:"timeout"`
	Rate              rateText           `toml:"rate"`
	RateName          string             `toml:"rate_name"`
	SharedRate        rateText           `toml:"shared_rate"`
	TenantRate        rateText           `toml:"tenant_rate"`
	Concurrency       *int               `toml:"concurrency"`
	FleetConcurrency  *int               `toml:"fleet_concurrency"`
	TenantConcurrency *int               `toml:"tenant_concurrency"`
	MaxAttempts       attempts           `toml:"max_attempts"`
	MinBackoff        durationText       `toml:"min_backoff"`
	MaxBackoff        durationText       `toml:"max_backoff"`

	Mode        action.Mode  `toml:"mode"`
	Priority    string       `toml:"priority"`
	Grace       durationText `toml:"grace"`
	StartWithin durationText `toml:"start_within"`
	GiveUpAfter durationText `toml:"give_up_after"`
	MaxWait     durationText `toml:"max_wait"`
	MaxItems    int          `toml:"max_items"`
	Window      string       `toml:"window"`
	WindowZone  string       `toml:"tz"`
}

// sourceSettings is one [sources.NAME].
type sourceSettings struct {
	Stream string `toml:"stream"`
	From   string `toml:"from"`
}

// tokenSettings is one [tokens.NAME].
type tokenSettings struct {
	Secret     string        `toml:"secret"`
	SecretEnv  string        `toml:"secret_env"`
	SecretFile string        `toml:"secret_file"`
	Roles      []server.Role `toml:"roles"`
	// Kinds is nil only if it is absent, since an empty list must not mean "all".
	Kinds []string `toml:"kinds"`
}

// These are parsed after the decoder is done, since it would stop at the first that is wrong.
type (
	durationText string
	rateText     string
	// attempts is a number, or "unlimited".
	attempts any
)

// What a value must be, in the words of a mistake.
const (
	expectDuration = `a duration above zero, in quotes, such as "30s", "1h30m" or "7d"`
	expectRate     = `a count for a period, in quotes, such as "20/s", "600/m" or "5/10s"`
	expectAttempts = `a whole number or "unlimited"`
)

func expectation(setting reflect.Type) string {
	switch setting {
	case reflect.TypeFor[durationText]():
		return expectDuration
	case reflect.TypeFor[rateText]():
		return expectRate
	case reflect.TypeFor[attempts]():
		return expectAttempts
	case reflect.TypeFor[bool]():
		return "true or false"
	case reflect.TypeFor[*int]():
		return "a whole number"
	case reflect.TypeFor[[]string](), reflect.TypeFor[[]server.Role](), reflect.TypeFor[[]action.EventType]():
		return `a list of texts in quotes, such as ["a", "b"]`
	}
	return "text in quotes"
}

// sections has what a mistake says of each field of [file].
var sections = map[string]struct {
	noun, example string
	settings      reflect.Type
}{
	"kinds":         {"kind", "[kinds.expire]", reflect.TypeFor[kindTable]()},
	"sources":       {"source", "[sources.orders]", reflect.TypeFor[sourceSettings]()},
	"subscriptions": {"subscription", "[subscriptions.crm]", reflect.TypeFor[subscriptionSettings]()},
	"tokens":        {"token", "[tokens.shop]", reflect.TypeFor[tokenSettings]()},
}

// decode records each unknown key as a mistake. A value of the wrong type is one too, and stops the decoder,
// so that the file is not complete.
func (d *document) decode() (f file, complete bool) {
	// The decoder ignores the case of a field's name, so it would let a second spelling overwrite the first.
	for _, written := range d.keys {
		if hasCapitals(written.key) {
			d.blameKey(written.key)
		}
	}
	err := toml.NewDecoder(bytes.NewReader(d.data)).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		for _, refused := range unknown.Errors {
			d.blameKey(d.keyAt(refused.Position()))
		}
		return f, true
	}
	if refused, ok := errors.AsType[*toml.DecodeError](err); ok {
		d.blameKey(d.mistypedKey(refused))
	} else if err != nil {
		d.blame(nil, "the file cannot be read as a configuration")
	}
	return f, err == nil
}

// mistypedKey prefers the error's own key, as a list within a list has no position.
// Inside an inline table, that key ends at the table.
func (d *document) mistypedKey(refused *toml.DecodeError) []string {
	if key := refused.Key(); len(key) >= deepestKey {
		return key[:deepestKey]
	}
	return d.keyAt(refused.Position())
}

// hasCapitals looks at a key's section and setting. The name between them is the user's own.
func hasCapitals(key []string) bool {
	fixed := key[0]
	if len(key) == deepestKey {
		fixed += key[deepestKey-1]
	}
	return fixed != strings.ToLower(fixed)
}

// blameKey says why a key does not fit the structs. The decoder's own words name Go's types, and may quote a value.
func (d *document) blameKey(key []string) {
	section, known := sections[key[0]]
	switch {
	case !known:
		d.blame(key[:1], "%q is unknown: the file holds only the tables [%s.NAME], and the rest are flags",
			key[0], strings.Join(slices.Sorted(maps.Keys(sections)), ".NAME], ["))
		return
	case len(key) == 1:
		d.blame(key, "%s must hold a table for each %s, such as %s", key[0], section.noun, section.example)
		return
	}
	t := table{doc: d, section: key[0], name: key[1]}
	if len(key) == 2 {
		t.blame("", "must be a table, such as %s", section.example)
		return
	}
	setting := key[2]
	var names []string
	for _, field := range reflect.VisibleFields(section.settings) {
		if field.Anonymous {
			continue
		}
		name := field.Tag.Get("toml")
		if name == setting {
			t.blameValue(setting, expectation(field.Type))
			return
		}
		names = append(names, name)
	}
	t.blame(setting, "%q is unknown; the settings are %s", setting, strings.Join(names, ", "))
}
