package project

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/unless/unless/"
	root   = "../../.."
)

type listed struct {
	ImportPath, Name, Export string
	GoFiles, Imports, Deps   []string
}

// publicName gives the path within the module of a package that users can import.
func (p listed) publicName() (name string, public bool) {
	name, ours := strings.CutPrefix(p.ImportPath, module)
	return name, ours && p.Name != "main" && len(p.GoFiles) > 0 && !strings.Contains(name+"/", "internal/")
}

var listPackages = sync.OnceValues(func() (packages []listed, err error) {
	cmd := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Name,Export,GoFiles,Imports,Deps", "./...")
	cmd.Dir = root
	printed, err := cmd.Output()
	for decoder := json.NewDecoder(bytes.NewReader(printed)); err == nil && decoder.More(); {
		var p listed
		err = decoder.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
})

func packages(t *testing.T) []listed {
	t.Helper()
	all, err := listPackages()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return all
}

// layers lists the packages from the bottom up. A name covers the packages under it too, unless they are listed themselves.
var layers = [][]string{
	{"action", "embedded", "encryption", "internal/backoff", "internal/keylock", "internal/endings", "internal/wholefile"},
	{"internal/backupfile"},
	{"internal/input"},
	{"internal/calendar", "internal/send"},
	{"internal/rules", "internal/clock", "internal/health", "internal/timers/wheel", "internal/timers/hint"},
	{"internal/labels/operation"},
	{"internal/record", "internal/coding", "internal/broker/retry", "internal/broker/kv", "internal/telemetry"},
	{"internal/catchup", "internal/command", "internal/owner", "internal/dispatch/ratelimit", "internal/broker/pipeline", "internal/broker/snapshot"},
	{"internal/broker", "internal/wire", "internal/access"},
	{"internal/loss", "internal/labels/index", "internal/dispatch/due"},
	{"internal/eventlog"},
	{"internal/labels/guard", "internal/cleaner/carry"},
	{"internal/erase"},
	{"internal/labels"},
	{"internal/history"},
	{"internal/listen"},
	{"internal/await"},
	{"eventstore", "internal/backup", "internal/attempt", "internal/export", "internal/source"},
	{"internal/group"},
	{"internal/subscriptions", "internal/timers", "internal/dispatch", "internal/cleaner", "internal/eventrule"},
	{"projections"},
	{"internal/engine"},
	{"scheduler", "internal/faketime"},
	{"compensate", "ingest", "sqltx", "deliver", "subscription", "schedulertest", "internal/test/testkit"},
	{"server"},
	{"cmd", "examples", "internal/test"},
}

// placeOf goes by the longest name that covers the package.
func placeOf(path string) (layer int, name string) {
	layer = -1
	for i, names := range layers {
		for _, candidate := range names {
			if strings.HasPrefix(path+"/", module+candidate+"/") && len(candidate) > len(name) {
				layer, name = i, candidate
			}
		}
	}
	return layer, name
}

func TestPackagesImportOnlyLowerLayers(t *testing.T) {
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.ImportPath, module) {
			continue
		}
		layer, name := placeOf(p.ImportPath)
		if layer < 0 {
			t.Errorf("%s has no layer", p.ImportPath)
		}
		for _, imported := range p.Imports {
			if theirLayer, theirName := placeOf(imported); theirLayer >= layer && layer >= 0 && theirName != name {
				t.Errorf("%s imports %s, which is not in a lower layer", p.ImportPath, imported)
			}
			if strings.Contains(imported, "nats-server") && name != "embedded" {
				t.Errorf("%s imports %s, which only embedded may", p.ImportPath, imported)
			}
		}
	}
}

func TestLibrariesLinkOnlyWhatTheyNeed(t *testing.T) {
	heavy := []string{"nats-io/nats-server", "sqlite", "jackc/pgx", "spf13/cobra", "otel/sdk", "cloudevents"}
	for name, barred := range map[string][]string{
		"action":          append([]string{"nats-io"}, heavy...),
		"internal/rules":  append([]string{"nats-io", "internal/clock"}, heavy...),
		"internal/record": append([]string{"nats-io"}, heavy...),
		"scheduler":       heavy,
		"projections":     heavy,
		"compensate":      heavy,
		"deliver":         heavy,
		"server":          {"jackc/pgx"},
		"sqltx":           heavy,
	} {
		all := packages(t)
		i := slices.IndexFunc(all, func(p listed) bool { return p.ImportPath == module+name })
		if i < 0 {
			t.Fatalf("there is no package %s", name)
		}
		for _, dependency := range all[i].Deps {
			if slices.ContainsFunc(barred, func(part string) bool { return strings.Contains(dependency, part) }) {
				t.Errorf("%s links %s", name, dependency)
			}
		}
	}
}

// mayImportNATS lists the packages at the boundary to the broker, and those that users hand a connection to or get its errors from.
var mayImportNATS = []string{
	"embedded", "internal/broker", "internal/broker/kv", "internal/broker/pipeline", "internal/broker/retry", "internal/broker/snapshot", "internal/owner",
	"internal/loss", "internal/labels/index", "internal/eventlog", "internal/history", "internal/erase", "internal/attempt", "internal/timers", "internal/cleaner", "internal/engine",
	"internal/source", "internal/dispatch", "internal/dispatch/admission", "internal/dispatch/ratelimit", "internal/dispatch/dispatcher", "internal/dispatch/due",
	"scheduler", "schedulertest", "internal/group", "internal/subscriptions/cloudevent", "deliver", "internal/send", "sqltx", "server",
	"cmd/unless/internal/serve", "cmd/unless/internal/config", "examples/internal/demo", "internal/test/testkit",
}

func TestOnlyTheListedPackagesImportNATS(t *testing.T) {
	for _, p := range packages(t) {
		name, ours := strings.CutPrefix(p.ImportPath, module)
		imports := slices.ContainsFunc(p.Imports, func(path string) bool { return strings.HasPrefix(path, "github.com/nats-io/nats.go") })
		if listed := slices.Contains(mayImportNATS, name); ours && imports != listed {
			t.Errorf("%s: imports nats.go is %t, but listed is %t", name, imports, listed)
		}
	}
}
