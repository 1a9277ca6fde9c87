package config

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

// The scheduler's defaults, for a file that sets only one end of the backoff.
const (
	defaultMinBackoff = time.Second
	defaultMaxBackoff = 6 * time.Hour
)

// table reads one [kinds.NAME] or [tokens.NAME].
type table struct {
	doc     *document
	section string
	name    string
	values  map[string]any
	from    sources
	// known has the settings that were asked for. Any other is a mistake.
	known []string
}

func (t *table) kind() *kind {
	k := &kind{name: t.name, table: t}
	if k.url = t.secret("webhook"); k.url != "" {
		if err := checkURL(k.url); err != nil {
			t.blame(t.given("webhook"), "%v", err)
		}
	}
	k.secret = t.secret("secret")
	k.retryAfter = deliver.RetryScope(t.text("retry_after"))
	k.subject = t.text("subject")
	k.requireStream, _ = setting[bool](t, "require_stream", "true or false")
	switch {
	case k.subject != "" && k.url != "":
		t.blame("subject", "has both a webhook and a subject, but a kind has one target")
	case k.subject != "" && k.secret != "":
		t.blame(t.given("secret"), "a secret signs webhooks, but the target is a subject")
	case k.subject != "" && k.retryAfter != "":
		t.blame("retry_after", "retry_after is about a webhook's answers, but the target is a subject")
	case k.subject == "" && k.requireStream:
		t.blame("require_stream", "require_stream needs a subject")
	}

	if k.pull, _ = setting[bool](t, "pull", "true or false"); k.pull {
		if name, conflict := k.conflictWithPull(); conflict != "" {
			t.blame(name, "%s", conflict)
		}
	}

	k.timeout = t.duration("timeout")
	k.rate, k.ownRate = t.rates()
	if each := t.rate("tenant_rate"); each.count != 0 {
		k.options = append(k.options, scheduler.TenantRate(each.count, each.period))
	}
	for _, limit := range [...]struct {
		name   string
		option func(int) scheduler.HandleOption
	}{{"concurrency", scheduler.Concurrency}, {"fleet_concurrency", scheduler.FleetConcurrency}, {"tenant_concurrency", scheduler.TenantConcurrency}} {
		if n, set := setting[int64](t, limit.name, "a whole number"); set {
			k.options = append(k.options, limit.option(int(n)))
		}
	}
	if t.values["max_attempts"] == "unlimited" {
		t.values["max_attempts"] = int64(scheduler.UnlimitedAttempts)
	}
	if n, set := setting[int64](t, "max_attempts", `a whole number or "unlimited"`); set {
		k.options = append(k.options, scheduler.MaxAttempts(int(n)))
	}
	if first, longest := t.duration("min_backoff"), t.duration("max_backoff"); first != 0 || longest != 0 {
		longest = cmp.Or(longest, max(first, defaultMaxBackoff))
		k.options = append(k.options, scheduler.Backoff(cmp.Or(first, min(longest, defaultMinBackoff)), longest))
	}

	t.blameUnknown()
	return k
}

func (t *table) blameUnknown() {
	for _, name := range slices.Sorted(maps.Keys(t.values)) {
		if !slices.Contains(t.known, name) {
			t.blame(name, "%q is unknown; the settings are %s", name, strings.Join(t.known, ", "))
		}
	}
}

func (t *table) blame(setting, format string, args ...any) {
	t.doc.blame([]string{t.section, t.name, setting}, "%s.%s: %s", t.section, t.name, fmt.Sprintf(format, args...))
}

func setting[T string | int64 | bool](t *table, name, expected string) (value T, set bool) {
	t.known = append(t.known, name)
	raw, present := t.values[name]
	if value, set = raw.(T); present && !set {
		t.blame(name, "%s must be %s", name, expected)
	}
	return value, set
}

func (t *table) text(name string) string {
	text, set := setting[string](t, name, "text in quotes")
	if set && text == "" {
		t.blame(name, "%s is empty; fill it in or remove it", name)
	}
	return text
}

// given returns the form of a secret setting that the table uses.
func (t *table) given(name string) string {
	for _, form := range [...]string{name + "_env", name + "_file"} {
		if t.values[form] != nil {
			return form
		}
	}
	return name
}

// secret reads a setting that may also come from the environment or a file. The names
// of those are not repeated, as a secret pasted into the wrong setting would be.
func (t *table) secret(name string) string {
	value, variable, path := t.text(name), t.text(name+"_env"), t.text(name+"_file")
	switch {
	case value != "" && variable+path != "", variable != "" && path != "":
		t.blame(t.given(name), "keep only one of %[1]s, %[1]s_env and %[1]s_file", name)
	case variable != "":
		if value = strings.TrimSpace(t.from.getenv(variable)); value == "" {
			t.blame(name+"_env", "%s_env names a variable that is not set", name)
		}
	case path != "":
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(t.doc.path), path)
		}
		data, err := t.from.readFile(path)
		if value = strings.TrimSpace(string(data)); err != nil {
			t.blame(name+"_file", "%s_file cannot be read: %v", name, withoutPath(err))
		} else if value == "" {
			t.blame(name+"_file", "%s_file names an empty file", name)
		}
	}
	return value
}

// duration returns zero for a setting that is absent.
func (t *table) duration(name string) time.Duration {
	const expected = `a duration above zero, in quotes, such as "30s", "1h30m" or "7d"`
	text, set := setting[string](t, name, expected)
	duration, err := wire.ParseDuration(text)
	if set && (err != nil || duration <= 0) {
		t.blame(name, "%s must be %s", name, expected)
	}
	return duration
}

// sharedRateSetting returns the setting that rate_name applies to.
func (t *table) sharedRateSetting() string {
	if t.values["shared_rate"] != nil {
		return "shared_rate"
	}
	return "rate"
}

// rates returns a kind's only rate, or else its shared rate and its own.
func (t *table) rates() (first, own rate) {
	first = t.rate("rate")
	name, shared := t.text("rate_name"), t.rate("shared_rate")
	switch given := t.sharedRateSetting(); {
	case given == "shared_rate":
		if first, own = shared, first; t.values["rate_name"] == nil {
			t.blame(given, "shared_rate needs a rate_name")
		}
	case name != "" && t.values[given] == nil:
		t.blame("rate_name", "rate_name needs a rate or a shared_rate")
	}
	if first.count != 0 {
		first.name = name
	}
	return first, own
}

func (t *table) rate(name string) (r rate) {
	const expected = `a count for a period, in quotes, such as "20/s", "600/m" or "5/10s"`
	text, set := setting[string](t, name, expected)
	if !set {
		return r
	}
	count, period, _ := strings.Cut(text, "/")
	if period = strings.TrimSpace(period); strings.IndexAny(period, "0123456789.") != 0 {
		period = "1" + period
	}
	var countErr, periodErr error
	r.count, countErr = strconv.Atoi(strings.TrimSpace(count))
	r.period, periodErr = wire.ParseDuration(period)
	if countErr != nil || periodErr != nil || r.count < 1 {
		t.blame(name, "%s must be %s", name, expected)
	}
	return r
}
