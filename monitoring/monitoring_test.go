//go:build prometheus

// Package monitoring has only the tests of the alert rules and the Grafana dashboard. They need prometheus and promtool on the PATH.
package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

func TestAlertsPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	run(t, "promtool", "check", "rules", "--lint-fatal", "alerts.yml")
	run(t, "promtool", "test", "rules", "alerts_test.yml")
	tests := string(testkit.Must(os.ReadFile("alerts_test.yml"))(t))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(testkit.Must(os.ReadFile("alerts.yml"))(t), -1) {
		for outcome, expected := range map[string]string{"fires": `\n`, "is silent": ` \[\]`} {
			if !regexp.MustCompile(fmt.Sprintf(`alertname: %s,?\s+exp_alerts:%s`, alert[1], expected)).MatchString(tests) {
				t.Errorf("there is no test in which %s %s", alert[1], outcome)
			}
		}
	}
}

func TestQueriesFindDataOfRealServers(t *testing.T) {
	t.Parallel()
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(hook.Close)
	unless := filepath.Join(t.TempDir(), "unless")
	run(t, "go", "build", "-o", unless, "../cmd/unless")
	broker := freeAddress(t)
	targets := []string{"--webhook", "good=" + hook.URL, "--webhook", "broken=" + hook.URL + "/broken", "--webhook", "held=" + hook.URL}
	config := filepath.Join(t.TempDir(), "unless.toml")
	testkit.Check(t, os.WriteFile(config, fmt.Appendf(nil, "[subscriptions.all]\nwebhook = %q\n", hook.URL), 0o600))
	targets = append(targets, "--config", config)
	first := serve(t, unless, append(targets, "--sync", "interval", "--broker-listen", broker)...)
	second := serve(t, unless, append(targets, "--nats", "nats://"+broker)...)
	p := startPrometheus(t, first, second)
	run(t, unless, "pause", "held", "--server", "http://"+first)
	// Rates and quantiles need attempts that go on between scrapes.
	run(t, unless, "schedule", "good", "k", "--every", "1s", "--server", "http://"+first)
	for _, kind := range []string{"broken", "held", "orphan"} {
		run(t, unless, "schedule", kind, "k", "--after", "0s", "--server", "http://"+first)
	}

	for _, selector := range p.alertSelectors(t) {
		p.await(t, selector)
	}
	queries := dashboardQueries(t)
	for _, query := range queries {
		p.await(t, query)
	}

	// Both servers report the one overdue action, and the dashboard must count it once.
	p.await(t, `count(unless_backlog{unless_kind="orphan"} == 1) == 2`)
	p.await(t, fmt.Sprintf(`(%s) == 1 and on (unless_kind) unless_backlog{unless_kind="orphan"}`, queries["Backlog A"]))
	// These rules need minutes to fire, but are pending at once.
	p.await(t, `ALERTS{alertname="UnlessKindUnhandled", unless_kind="orphan"}`)
	p.await(t, `ALERTS{alertname="UnlessKindPaused", unless_kind="held"}`)
	p.await(t, `ALERTS{alertname="UnlessKindFailing", unless_kind="broken"}`)
	p.await(t, `absent(ALERTS{unless_kind="good"})`)
}

// dashboardQueries returns the queries by panel and id, with the variables filled in as Grafana would.
func dashboardQueries(t *testing.T) map[string]string {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ RefID, Expr string }
		}
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
	}
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile("dashboard.json"))(t), &dashboard))
	fill := strings.NewReplacer("$job", "unless", "$namespace", "default", "$kind", ".*", "$__rate_interval", "1m").Replace
	queries := map[string]string{}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries[panel.Title+" "+target.RefID] = fill(target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type != "query" {
			continue
		}
		m := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
		if m == nil {
			t.Fatalf("the variable %s is not a label_values query", variable.Name)
		}
		queries["$"+variable.Name] = fmt.Sprintf(`%s unless on (%s) vector(0)`, fill(m[1]), m[2])
	}
	return queries
}

func run(t *testing.T, name string, args ...string) {
	t.Helper()
	if printed, err := exec.CommandContext(t.Context(), name, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", name, args, err, printed)
	}
}
