//go:build deploy && linux

package deploy_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	chart    = "helm/unless"
	required = "--set=image=unless:test,secretName=secrets"
)

var secrets = map[string]string{"UNLESS_TOKEN": token, "UNLESS_CLUSTER_SECRET": "a-cluster-secret-that-is-only-for-this-test"}

// object is a part of a manifest.
type object struct{ value any }

// at follows a path of names with dots between them. In a list it takes the first item.
func (o object) at(path string) object {
	for name := range strings.SplitSeq(path, ".") {
		if list := o.list(); len(list) > 0 {
			o = list[0]
		}
		fields, _ := o.value.(map[string]any)
		o = object{fields[name]}
	}
	return o
}

func (o object) list() (items []object) {
	values, _ := o.value.([]any)
	for _, value := range values {
		items = append(items, object{value})
	}
	return items
}

func (o object) String() string { return fmt.Sprint(o.value) }

// release has the manifests by kind and name, as in "Service/shop-unless".
type release map[string]object

func render(t *testing.T, flags ...string) release {
	t.Helper()
	flags = append(flags, required, "--set-literal=config="+kindConfig)
	testkit.Must(tool(t, nil, "helm", append([]string{"lint", "--strict", chart}, flags...)...))(t)
	printed := testkit.Must(tool(t, nil, "helm", append([]string{"template", "shop", chart, "-n", "prod"}, flags...)...))(t)
	r := release{}
	for document := range strings.SplitSeq(printed, "\n---\n") {
		var o object
		testkit.Check(t, yaml.Unmarshal([]byte(document), &o.value))
		r[o.at("kind").String()+"/"+o.at("metadata.name").String()] = o
	}
	return r
}

func (r release) set() object       { return r["StatefulSet/shop-unless"].at("spec") }
func (r release) container() object { return r.set().at("template.spec.containers") }

func (r release) probe(kind string) string {
	return r.container().at(kind + "Probe.httpGet.path").String()
}

func (r release) args() (args []string) {
	for _, arg := range r.container().at("args").list() {
		args = append(args, arg.String())
	}
	return args
}

// pod returns a machine with the container's user, variables and volumes.
func (r release) pod(t *testing.T) *machine {
	m, _ := fromImage(t)
	security := r.set().at("template.spec.securityContext")
	m.user, _ = security.at("runAsUser").value.(int)
	group, _ := security.at("fsGroup").value.(int)
	for _, variable := range r.container().at("env").list() {
		m.env = append(m.env, variable.at("name").String()+"="+secrets[variable.at("valueFrom.secretKeyRef.key").String()])
	}
	// The root is read-only, so the image's own folders are no use.
	m.folder("/data", 0, 0, 0o755)
	m.folder("/tmp", 0, 0, 0o755)
	for _, mount := range r.container().at("volumeMounts").list() {
		switch path := mount.at("mountPath").String(); mount.at("name").String() {
		case "config":
			files, _ := r["ConfigMap/shop-unless"].at("data").value.(map[string]any)
			for name, content := range files {
				m.write(path+"/"+name, fmt.Sprint(content))
			}
		case "data", "tmp":
			m.folder(path, 0, group, 0o775|fs.ModeSetgid)
			m.folder(path+"/lost+found", 0, 0, 0o700)
		}
	}
	return m
}

// pods returns three machines on a bridge, with the names that the headless service gives them.
func (r release) pods(t *testing.T) (pods []*machine) {
	hub := newNetwork(t)
	ip(t, "-n "+hub+" link add hub type bridge")
	ip(t, "-n "+hub+" link set hub up")
	var hosts strings.Builder
	for i := range 3 {
		m := r.pod(t)
		ip(t, fmt.Sprintf("-n %s link add pod%d type veth peer name eth0 netns %s", hub, i, m.network))
		ip(t, fmt.Sprintf("-n %s link set pod%d master hub up", hub, i))
		ip(t, fmt.Sprintf("-n %s address add 192.0.2.%d/24 dev eth0", m.network, i+1))
		ip(t, "-n "+m.network+" link set eth0 up")
		fmt.Fprintf(&hosts, "192.0.2.%d shop-unless-%d.%s.prod.svc.cluster.local\n", i+1, i, r.set().at("serviceName"))
		pods = append(pods, m)
	}
	for _, m := range pods {
		m.write("/etc/hosts", hosts.String())
	}
	return pods
}

func TestChartOnOneNodeAndThenOnThree(t *testing.T) {
	t.Parallel()
	one := render(t)
	old := one.pod(t)
	old.start(one.args()...)
	old.awaitOK(one.probe("liveness"))
	old.awaitOK(one.probe("readiness"))
	old.runsAnAction()
	old.run("schedule", "expire", "moved", "--after", "24h")
	old.run("backup", "--final", "/tmp/final.backup")
	old.stop()

	three := render(t, "--set=nodes=3,restore.file=final.backup,restore.volume.persistentVolumeClaim.claimName=backups")
	// If the release were removed and installed again with three nodes, the first would get the old volume.
	old.env = append(old.env, "UNLESS_CLUSTER_SECRET="+secrets["UNLESS_CLUSTER_SECRET"])
	old.write("/restore/final.backup", readFile(t, old.root+"/tmp/final.backup"))
	old.refuses("backup", three.args()...)

	pods := three.pods(t)
	for i, m := range pods {
		m.write("/restore/final.backup", readFile(t, old.root+"/tmp/final.backup"))
		m.start(three.args()...)
		m.awaitOK(three.probe("liveness"))
		if i == 0 && m.probe(three.probe("readiness")) != http.StatusServiceUnavailable {
			t.Error("a node does not say that it waits for its peers")
		}
	}
	for _, m := range pods {
		m.awaitOK(three.probe("readiness"))
	}
	pods[0].runsAnAction()
	pods[1].run("reschedule", "expire", "moved", "--after", "0s")
	pods[2].awaitOutput(`"state":"completed"`, "show", "expire", "moved", "--json")

	// This is the first step of a rolling update.
	pods[2].stop()
	pods[2].start(three.args()...)
	pods[2].awaitOK(three.probe("readiness"))
	pods[2].runsAnAction()
}

func TestChartKeepsAQuorum(t *testing.T) {
	t.Parallel()
	r := render(t, "--set=nodes=3,shutdownTimeoutSeconds=100,tlsSecretName=certificate")
	pod := r.set().at("template.spec")
	peers := r["Service/"+r.set().at("serviceName").String()].at("spec")
	apart := pod.at("affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution")
	selector := r["Service/shop-unless"].at("spec.selector").String()
	budget := r["PodDisruptionBudget/shop-unless"].at("spec")
	for _, check := range []struct {
		got  object
		want string
	}{
		{r.set().at("replicas"), "3"},
		{r.set().at("podManagementPolicy"), "Parallel"},
		{r.set().at("volumeClaimTemplates.metadata.name"), "data"},
		{peers.at("clusterIP"), "None"},
		{peers.at("publishNotReadyAddresses"), "true"},
		{peers.at("selector"), selector},
		{apart.at("topologyKey"), "kubernetes.io/hostname"},
		{apart.at("labelSelector.matchLabels"), selector},
		{budget.at("maxUnavailable"), "1"},
		{budget.at("selector.matchLabels"), selector},
		{r.set().at("template.metadata.labels"), r.set().at("selector.matchLabels").String()},
		{pod.at("terminationGracePeriodSeconds"), "145"},
		{r.container().at("securityContext.readOnlyRootFilesystem"), "true"},
		{r.container().at("readinessProbe.httpGet.scheme"), "HTTPS"},
	} {
		if check.got.String() != check.want {
			t.Errorf("got %s, want %s", check.got, check.want)
		}
	}
	if !slices.Contains(r.args(), "--shutdown-timeout=100s") {
		t.Errorf("the arguments are %q", r.args())
	}
}

func TestChartChangesOnlyWithItsValues(t *testing.T) {
	t.Parallel()
	template := func(config string) string {
		return testkit.Must(tool(t, nil, "helm", "template", chart, required, "--set=nodes=3,config="+config,
			"--show-only=templates/statefulset.yaml"))(t)
	}
	first := template("#one")
	if template("#one") != first {
		t.Error("an upgrade that changes nothing would restart the pods")
	}
	if template("#other") == first {
		t.Error("a new config would not reach the pods")
	}
}

func TestChartRefusesUnsafeValues(t *testing.T) {
	t.Parallel()
	for values, message := range map[string]string{
		"image=":           "docker build",
		"secretName=":      "kubectl create secret",
		"nodes=2":          "must be one of",
		"replicas=3":       "not allowed",
		"restore.file=old": "go together",
	} {
		_, err := tool(t, nil, "helm", "template", chart, required, "--set="+values)
		wantRefusal(t, err, message)
	}
}

func TestChartRefusesAnotherNumberOfNodes(t *testing.T) {
	t.Parallel()
	installed := render(t).set().at("selector.matchLabels.unless/nodes")
	// This much of Kubernetes' API lets Helm look the installed StatefulSet up.
	answers := map[string]string{
		"/version": `{"major":"1","minor":"33","gitVersion":"v1.33.0"}`,
		"/api":     `{"versions":[]}`,
		"/apis":    `{"groups":[{"name":"apps","versions":[{"groupVersion":"apps/v1","version":"v1"}]}]}`,
		"/apis/apps/v1": `{"groupVersion":"apps/v1",` +
			`"resources":[{"name":"statefulsets","kind":"StatefulSet","namespaced":true}]}`,
		"/apis/apps/v1/namespaces/prod/statefulsets/shop-unless": `{"apiVersion":"apps/v1","kind":"StatefulSet",` +
			`"spec":{"selector":{"matchLabels":{"unless/nodes":"` + installed.String() + `"}}}}`,
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if answers[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, answers[r.URL.Path])
	}))
	defer api.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	testkit.Check(t, os.WriteFile(kubeconfig, []byte(`{"current-context":"c",`+
		`"contexts":[{"name":"c","context":{"cluster":"c"}}],`+
		`"clusters":[{"name":"c","cluster":{"server":"`+api.URL+`"}}]}`), 0o600))
	upgrade := func(nodes string) error {
		_, err := tool(t, []string{"KUBECONFIG=" + kubeconfig},
			"helm", "template", "shop", chart, "-n", "prod", "--dry-run=server", required, "--set=nodes="+nodes)
		return err
	}
	wantRefusal(t, upgrade("3"), "unless backup --final")
	// Helm goes on to ask for kinds that this API lacks, so only the chart's own refusal counts.
	if err := upgrade("1"); err != nil && strings.Contains(err.Error(), "unless backup --final") {
		t.Error(err)
	}
}
