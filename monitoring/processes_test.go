//go:build prometheus

package monitoring

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

const patience = 20 * time.Second

// start runs a process until the test ends.
func start(t *testing.T, cmd *exec.Cmd) {
	cmd.Stderr = t.Output()
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

func freeAddress(t *testing.T) string {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	return listener.Addr().String()
}

// serve returns the host and port of a new server.
func serve(t *testing.T, unless string, flags ...string) string {
	cmd := exec.Command(unless, append([]string{"serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0"}, flags...)...)
	stdout := testkit.Must(cmd.StdoutPipe())(t)
	start(t, cmd)
	line := testkit.Must(bufio.NewReader(stdout).ReadString('\n'))(t)
	return strings.TrimSpace(strings.TrimPrefix(line, "listening on http://"))
}

type prometheus struct{ address string }

func startPrometheus(t *testing.T, targets ...string) prometheus {
	dir, p := t.TempDir(), prometheus{freeAddress(t)}
	config := filepath.Join(dir, "prometheus.yml")
	testkit.Check(t, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: unless, static_configs: [{targets: [%s]}]}]
`, testkit.Must(filepath.Abs("alerts.yml"))(t), strings.Join(targets, ", ")), 0o600))
	start(t, exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", p.address, "--log.level", "warn"))
	return p
}

// poll asks Prometheus's API until the answer's data is as wanted.
func poll[T any](t *testing.T, p prometheus, path string, query url.Values, wanted func(T) bool) T {
	t.Helper()
	client := http.Client{Timeout: patience}
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		var answer struct {
			Data  T
			Error string
		}
		response, err := client.Get("http://" + p.address + "/api/v1/" + path + "?" + query.Encode())
		if err == nil {
			err = json.NewDecoder(response.Body).Decode(&answer)
			response.Body.Close()
		}
		if err == nil && wanted(answer.Data) {
			return answer.Data
		}
		if answer.Error != "" || time.Now().After(deadline) {
			t.Fatalf("no data for %s %s: %+v, %v", path, query, answer, err)
		}
	}
}

// await waits until a query gives a number. A quantile of nothing is NaN, which does not count.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	type vector struct{ Result []struct{ Value [2]any } }
	poll(t, p, "query", url.Values{"query": {query}}, func(v vector) bool {
		for _, sample := range v.Result {
			if sample.Value[1] != "NaN" {
				return true
			}
		}
		return false
	})
}

// alertSelectors returns each metric in the loaded rules with its label matchers, and a selector for each label that they group by.
func (p prometheus) alertSelectors(t *testing.T) (selectors []string) {
	type rules struct {
		Groups []struct{ Rules []struct{ Query string } }
	}
	grouping := regexp.MustCompile(`\b(?:by|on) ?\([^)]*\)`)
	selector := regexp.MustCompile(`\bunless_\w+(?:\{[^}]*\})?`)
	for _, group := range poll(t, p, "rules", nil, func(r rules) bool { return len(r.Groups) > 0 }).Groups {
		for _, rule := range group.Rules {
			metrics := selector.FindAllString(grouping.ReplaceAllString(rule.Query, ""), -1)
			if len(metrics) == 0 {
				t.Errorf("no metric was found in %s", rule.Query)
			}
			selectors = append(selectors, metrics...)
			for _, label := range selector.FindAllString(strings.Join(grouping.FindAllString(rule.Query, -1), " "), -1) {
				selectors = append(selectors, fmt.Sprintf(`{%s!=""}`, label))
			}
		}
	}
	return selectors
}
