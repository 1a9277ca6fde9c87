package config

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const example = `
[kinds.expire]
webhook_env = "HOOK"
secret_file = "secret.txt"
rate = "600/m"
rate_name = "partner"
concurrency = 8
fleet_concurrency = 20
tenant_concurrency = 2
tenant_rate = "5/s"
retry_after = "tenant"
max_attempts = "unlimited"
min_backoff = "1d"
timeout = "2m"

[kinds.launch]
subject = "shop.launch"
require_stream = true
rate = "5 / 10s"
`

func read(text string) (*Config, error) {
	return parse(filepath.Join("etc", "unless.toml"), []byte(text), sources{
		getenv: func(name string) string { return map[string]string{"HOOK": "http://127.0.0.1/hook"}[name] },
		readFile: func(path string) ([]byte, error) {
			if path == filepath.Join("etc", "secret.txt") {
				return []byte("c2VjcmV0\n"), nil
			}
			return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrNotExist}
		},
	})
}

func TestSettingsAreRead(t *testing.T) {
	c := testkit.Must(read("\uFEFF" + strings.ReplaceAll(example, "\n", "\r\n")))(t)
	expire, launch := c.kinds["expire"], c.kinds["launch"]
	if expire.url != "http://127.0.0.1/hook" || expire.secret != "c2VjcmV0" || expire.timeout != 2*time.Minute ||
		expire.rate != (rate{"partner", 600, time.Minute}) || len(expire.options) != 6 || expire.retryAfter != "tenant" {
		t.Errorf("expire is %+v", expire)
	}
	if launch.subject != "shop.launch" || !launch.requireStream || launch.rate != (rate{"", 5, 10 * time.Second}) {
		t.Errorf("launch is %+v", launch)
	}
	testkit.Check(t, c.SetWebhook("launch=http://127.0.0.1/other?a=b"))
	if launch.url != "http://127.0.0.1/other?a=b" || launch.subject != "" || launch.rate.count != 5 {
		t.Errorf("after --webhook, launch is %+v", launch)
	}
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	testkit.Check(t, c.Install(testkit.Scheduler(t, js, scheduler.Config{Shards: 1}), js))
}

func TestEachMistakeHasItsLineAndNoSecret(t *testing.T) {
	const hook = "[kinds.a]\nwebhook = 'http://127.0.0.1/hunter2'\n"
	js := testkit.Broker(t, embedded.Config{}).JetStream()
	s := testkit.Scheduler(t, js, scheduler.Config{Shards: 1})
	for text, want := range map[string]string{
		hook + "secret = hunter2":                      "line 3: is not valid TOML",
		hook + "secret = 'hunter2":                     "line 3: is not valid TOML",
		hook + "secret = 99999999999999999999999":      "line 3: is not valid TOML",
		hook + "webhook = 'hunter2'":                   "line 3: is not valid TOML",
		hook + "\n\nconcurency = 3":                    `line 5: kinds.a: "concurency" is unknown`,
		hook + "concurrency = '3'":                     "line 3: kinds.a: concurrency must be a whole number",
		hook + "concurrency = 0":                       "line 3: kinds.a: concurrency must be 1 to",
		hook + "fleet_concurrency = 0":                 "line 3: kinds.a: fleet_concurrency must be 1 to",
		hook + "tenant_concurrency = 5000":             "line 3: kinds.a: tenant_concurrency must be 1 to",
		hook + "tenant_rate = 5":                       "line 3: kinds.a: tenant_rate must be a count",
		hook + "rate = '1/s'\ntenant_rate = '1/900d'":  "line 4: kinds.a: tenant_rate must be between",
		hook + "retry_after = 'hunter2'":               `line 3: kinds.a: retry_after must be "action", "tenant" or "kind"`,
		"[kinds.a]\nsubject='b'\noutput=true":          "line 3: kinds.a: output keeps a webhook's answers",
		"[kinds.a]\npull=true\noutput=true":            "line 3: kinds.a: output keeps a webhook's answers",
		"[kinds.a]\nsubject='b'\nretry_after='kind'":   "line 3: kinds.a: retry_after is about a webhook",
		hook + "max_attempts = 0":                      "line 3: kinds.a: max_attempts must be at least 1",
		hook + "max_attempts = [1]":                    "line 3: kinds.a: max_attempts must be a whole number",
		hook + "timeout = 30":                          "line 3: kinds.a: timeout must be a duration",
		hook + "min_backoff='2m'\nmax_backoff='1m'":    "line 4: kinds.a: backoff must",
		hook + "rate = '20'":                           "line 3: kinds.a: rate must be a count",
		hook + "rate = '1/900d'":                       "line 3: kinds.a: rate must be between",
		hook + "rate = '1/s'\nrate_name = 'a b'":       "line 4: kinds.a: rate name may hold only",
		hook + "shared_rate = '1/s'":                   "line 3: kinds.a: shared_rate needs a rate_name",
		hook + "shared_rate = '1'\nrate_name = 'x'":    "line 3: kinds.a: shared_rate must be a count",
		hook + "rate_name = 'x'":                       "line 3: kinds.a: rate_name needs a rate",
		hook + "secret = 'hunter2!'":                   "line 3: kinds.a: secret must be base64",
		hook + "secret_env = 'hunter2'":                "line 3: kinds.a: secret_env names a variable that is not set",
		hook + "secret_file = 'hunter2'":               "line 3: kinds.a: secret_file cannot be read",
		hook + "secret='hunter2'\nsecret_env='HOOK'":   "line 4: kinds.a: keep only one",
		hook + "mode = 'hunter2'":                      `line 3: kinds.a: mode must be "replace"`,
		hook + "priority = 'hunter2'":                  `line 3: kinds.a: priority must be "high"`,
		hook + "grace = 5":                             "line 3: kinds.a: grace must be a duration",
		hook + "start_within='1m'\ngrace='2m'":         "line 4: kinds.a: grace (2m0s) must be shorter",
		hook + "max_wait = '1m'":                       "line 3: kinds.a: max_wait goes only with",
		"[kinds.a]\ngrace = '1s'\nrate = '1/s'":        "line 1: kinds.a: a target is missing",
		hook + "pull = true":                           "line 3: kinds.a: the kind has a webhook too",
		"[kinds.a]\npull = 'yes'":                      "line 2: kinds.a: pull must be true or false",
		"[kinds.a]\npull = false":                      "line 1: kinds.a: a target is missing",
		"[kinds.a]\npull = true\nsubject = 'b'":        "line 2: kinds.a: the kind has a subject too",
		"[kinds.a]\npull = true\nsecret = 'hunter2'":   "line 3: kinds.a: a secret signs webhooks",
		"[kinds.a]\npull = true\nretry_after = 'kind'": "line 3: kinds.a: retry_after is about",
		"[kinds.a]\npull = true\nconcurrency = 2":      "line 3: kinds.a: concurrency is up to each worker",
		hook + "subject = 'b'":                         "line 3: kinds.a: has both",
		"\n[kinds.a]\nconcurrency = 2":                 "line 2: kinds.a: a target is missing",
		"[kinds.a]\nsubject = 'b'":                     "line 2: kinds.a: subject can have no listener",
		"[kinds.a]\nwebhook = 'ftp://hunter2'":         "line 2: kinds.a: the webhook's url must begin",
		"\n[kinds.'a b']":                              "line 2: kinds.a b: the name may hold only",
		"\nlisten = ':80'":                             `line 2: "listen" is unknown`,
		"\n[[kinds]]":                                  "line 2: kinds must hold a table",
		"[kinds]\n\na = { rate = 3 }":                  "line 3: kinds.a: rate must be",
		"kinds.a.rate='1/s'\nkinds.a.rate_name='x'\nkinds.b.rate='2/s'\nkinds.b.rate_name='x'": "line 3: kinds.b: rate differs",
	} {
		c, err := read(text)
		if err == nil {
			err = c.Install(s, nil)
		}
		mistakes, _ := errors.AsType[Mistakes](err)
		if len(mistakes) != 1 || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "9999") {
			t.Errorf("%q\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAKindMayHaveItsOwnRateBesideASharedOne(t *testing.T) {
	const shared = "webhook = 'http://127.0.0.1/'\nrate_name = 'provider'\n"
	text := "[kinds.a]\n" + shared + "shared_rate = '10/s'\nrate = '5/s'\n[kinds.b]\n" + shared + "rate = '10/s'\n"
	c := testkit.Must(parse("unless.toml", []byte(text), sources{}))(t)
	provider := rate{"provider", 10, time.Second}
	if a, b := c.kinds["a"], c.kinds["b"]; a.rate != provider || a.ownRate != (rate{"", 5, time.Second}) || b.rate != provider || b.ownRate != (rate{}) {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Add(orders + delayed + "tags = ['{id}']\npayload.a = [1]\n[kinds.a.on.when]\ndata.b = ['c', 2]")
	f.Add("kinds.a.on = [{ event = '>', do = 'cancel_all', tag = '{data.a}' }]")
	f.Add("kinds = { a = { rate = '1/', webhook = {x = [1]} } }\n[[b.c.d.e.f]]\ng = 1")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := read(text)
		mistakes, ok := errors.AsType[Mistakes](err)
		if err != nil && !ok {
			t.Fatalf("an error with no line: %v", err)
		}
		for _, mistake := range mistakes {
			if mistake.Line < 1 || mistake.Line > strings.Count(text, "\n")+1 {
				t.Fatalf("no such line: %v", mistake)
			}
		}
	})
}
