package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/unless/unless/scheduler"
)

// The scheduler's defaults, for a file that sets only one end of the backoff.
const (
	defaultMinBackoff = time.Second
	defaultMaxBackoff = 6 * time.Hour
)

func readKinds(doc *document, settings map[string]kindTable, from sources) map[string]*kind {
	kinds := map[string]*kind{}
	byRateName := map[string]*kind{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		t := &table{doc: doc, section: "kinds", name: name, from: from}
		if !t.checkName() {
			continue
		}
		k := t.kind(settings[name].kindSettings)
		kinds[name] = k
		if other := byRateName[k.rate.name]; other != nil && other.rate != k.rate {
			setting := t.sharedRateSetting()
			t.blame(setting, "%s differs from that of kinds.%s, which has the same rate_name", setting, other.name)
		} else if k.rate.name != "" {
			byRateName[k.rate.name] = k
		}
	}
	return kinds
}

func (t *table) kind(s kindSettings) *kind {
	k := &kind{
		name: t.name, table: t, settings: s,
		pull: s.Pull, subject: s.Subject, requireStream: s.RequireStream, retryAfter: s.RetryAfter,
	}
	k.url = t.secret("webhook", s.Webhook, s.WebhookEnv, s.WebhookFile)
	k.secret = t.secret("secret", s.Secret, s.SecretEnv, s.SecretFile)
	t.checkTarget(k)
	k.timeout = t.duration("timeout", s.Timeout)
	k.rate, k.ownRate = t.rates(s)
	k.options = append(t.limits(s), t.retries(s)...)
	k.defaults = t.defaults(s)
	return k
}

func (t *table) checkTarget(k *kind) {
	if k.url != "" {
		if err := checkURL(k.url); err != nil {
			t.blame(t.given("webhook"), "%v", err)
		}
	}
	t.checkFilled("retry_after", string(k.retryAfter))
	t.checkFilled("subject", k.subject)
	switch {
	case k.subject != "" && k.url != "":
		t.blame("subject", "has both a webhook and a subject, but a kind has one target")
	case k.subject != "" && k.secret != "":
		t.blame(t.given("secret"), "a secret signs webhooks, but the target is a subject")
	case k.subject != "" && k.retryAfter != "":
		t.blame("retry_after", "retry_after is about a webhook's answers, but the target is a subject")
	case k.subject != "" && k.settings.Output:
		t.blame("output", "output keeps a webhook's answers, but the target is a subject")
	case k.subject == "" && k.requireStream:
		t.blame("require_stream", "require_stream needs a subject")
	}
	if setting, conflict := k.conflictWithPull(); k.pull && conflict != "" {
		t.blame(setting, "%s", conflict)
	}
}

// rates returns a kind's only rate, or else its shared rate and its own.
func (t *table) rates(s kindSettings) (first, own rate) {
	first = t.rate("rate", s.Rate)
	t.checkFilled("rate_name", s.RateName)
	switch {
	case t.has("shared_rate"):
		own = first
		first = t.rate("shared_rate", s.SharedRate)
		if !t.has("rate_name") {
			t.blame("shared_rate", "shared_rate needs a rate_name")
		}
	case s.RateName != "" && !t.has("rate"):
		t.blame("rate_name", "rate_name needs a rate or a shared_rate")
	}
	if first.count != 0 {
		first.name = s.RateName
	}
	return first, own
}

// sharedRateSetting returns the setting that rate_name applies to.
func (t *table) sharedRateSetting() string {
	if t.has("shared_rate") {
		return "shared_rate"
	}
	return "rate"
}

func (t *table) limits(s kindSettings) (options []scheduler.HandleOption) {
	if each := t.rate("tenant_rate", s.TenantRate); each.count != 0 {
		options = append(options, scheduler.TenantRate(each.count, each.period))
	}
	if s.Concurrency != nil {
		options = append(options, scheduler.Concurrency(*s.Concurrency))
	}
	if s.FleetConcurrency != nil {
		options = append(options, scheduler.FleetConcurrency(*s.FleetConcurrency))
	}
	if s.TenantConcurrency != nil {
		options = append(options, scheduler.TenantConcurrency(*s.TenantConcurrency))
	}
	return options
}

func (t *table) retries(s kindSettings) (options []scheduler.HandleOption) {
	number, isNumber := s.MaxAttempts.(int64)
	switch {
	case isNumber:
		options = append(options, scheduler.MaxAttempts(int(number)))
	case s.MaxAttempts == "unlimited":
		options = append(options, scheduler.MaxAttempts(scheduler.UnlimitedAttempts))
	case t.has("max_attempts"):
		t.blameValue("max_attempts", expectAttempts)
	}
	first := t.duration("min_backoff", s.MinBackoff)
	longest := t.duration("max_backoff", s.MaxBackoff)
	if first != 0 || longest != 0 {
		longest = cmp.Or(longest, max(first, defaultMaxBackoff))
		first = cmp.Or(first, min(longest, defaultMinBackoff))
		options = append(options, scheduler.Backoff(first, longest))
	}
	return options
}
