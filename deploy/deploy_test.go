//go:build e2e

package deploy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/yaml"
)

func TestExamplesPassCheck(t *testing.T) {
	t.Parallel()
	examples, _ := filepath.Glob("examples/*")
	containers, _ := filepath.Glob("docker/etc/*.toml")
	if len(examples) == 0 || len(containers) == 0 {
		t.Fatalf("found only %v and %v", examples, containers)
	}
	// The minion's examples ask for a master's CA.
	first := filepath.Join(lab.Dir(t), "master.toml")
	lab.Output(t, exec.Command(lab.Build(t, "master"), "init", "-c", first))
	ca := lab.Output(t, exec.Command(lab.Build(t, "master"), "pki", "ca.crt", "-c", first))

	for _, path := range append(examples, containers...) {
		name := filepath.Base(path)
		program := strings.Replace(strings.TrimSuffix(name, filepath.Ext(name)), "relay", "minion", 1)
		dir := lab.WriteTree(t, lab.Dir(t), map[string]string{
			name:     strings.ReplaceAll(lab.ReadFile(t, path), "/srv/strait/acme/", ""), // the roots must exist
			"ca.crt": ca, "store.key": strings.Repeat("k", 64), "salt/.keep": "", "pillar/.keep": "", "edge.d/.keep": "",
		})
		result := lab.Run(t, exec.Command(lab.Build(t, program), "check", "-c", filepath.Join(dir, name)))
		// The minion only warns of a key that it does not know.
		if result.Code != 0 || program == "minion" && result.Stderr != "" {
			t.Errorf("%s: %+v", path, result)
		}
	}
}

func TestAlertsFireOnFaultsAlone(t *testing.T) {
	t.Parallel()
	promtool := lab.Program(t, "promtool", "prometheus")
	lab.Output(t, exec.Command(promtool, "check", "rules", "--lint-fatal", "prometheus/alerts.yaml"))
	lab.Output(t, exec.Command(promtool, "test", "rules", "testdata/alerts_test.yaml"))
}

var (
	metricName = regexp.MustCompile(`\b(?:strait|process)_\w+`)
	labelName  = regexp.MustCompile(`\$labels\.(\w+)`)
)

func TestAlertsNameWhatTheServersExport(t *testing.T) {
	t.Parallel()
	exported := scrapeEdge(t) + scrapeCluster(t)
	rules, err := yaml.Load([]byte(lab.ReadFile(t, "prometheus/alerts.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	for _, group := range rules.(*value.Map).Get("groups").([]any) {
		for _, item := range group.(*value.Map).Get("rules").([]any) {
			rule := item.(*value.Map)
			series := `{job="",instance=""}` // Prometheus adds these
			for _, name := range metricName.FindAllString(rule.Text("expr"), -1) {
				found := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(exported)
				if found == "" {
					t.Errorf("%s: no server exports %s", rule.Text("alert"), name)
				}
				series += found
			}
			for _, label := range labelName.FindAllStringSubmatch(rule.Map("annotations").Text("summary"), -1) {
				if !regexp.MustCompile(`[{,]` + label[1] + `="`).MatchString(series) {
					t.Errorf("%s: its metrics have no label %s", rule.Text("alert"), label[1])
				}
			}
		}
	}
}

// scrapeEdge returns the metrics of an edge that wants a certificate from a CA that is down.
func scrapeEdge(t *testing.T) string {
	admin := lab.FreeAddr(t)
	edge, _ := serve(t, "edge", map[string]string{"config": fmt.Sprintf(`listen = [%q]
admin = %q
data_dir = "data"
acme = { email = "ops@example.com", directory = "https://%s/" }
route = [{ names = ["salt.example.com"], backends = [%[3]q], terminate = true }]`, lab.FreeAddr(t), admin, lab.FreeAddr(t))})
	edge.WaitListening(admin)
	return scrape(t, admin)
}

// scrapeCluster returns the metrics of a node that has refused a peer, and whose files are not those of the other node.
func scrapeCluster(t *testing.T) string {
	database := lab.StartPostgres(t).NewDatabase(t)
	var node *lab.Process
	var listen, admin, config string
	for _, motd := range []string{"one", "other"} {
		listen, admin = lab.FreeAddr(t), lab.FreeAddr(t)
		node, config = serve(t, "master", map[string]string{"salt/motd": motd, "store.key": strings.Repeat("k", 64), "config": fmt.Sprintf(`listen = [%q]
admin = %q
store = %q
store_key = "store.key"
data_dir = "data"
tenant.acme.file_roots.base = ["salt"]`, listen, admin, database)})
		node.WaitFor("serving")
		// This makes the CA, and puts the tenant in use.
		lab.Output(t, exec.Command(lab.Build(t, "master"), "token", "create", "-c", config))
	}
	conn, err := net.Dial("tcp", listen)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\n\r\n")
	node.WaitFor("refused")
	node.WaitFor("this node differs")
	return scrape(t, admin)
}

// serve starts a program among some files, of which "config" is its configuration.
func serve(t *testing.T, program string, files map[string]string) (p *lab.Process, config string) {
	config = filepath.Join(lab.WriteTree(t, lab.Dir(t), files), "config")
	return lab.Start(t, exec.Command(lab.Build(t, program), "serve", "-c", config)), config
}

func scrape(t *testing.T, admin string) string {
	answer, err := http.Get("http://" + admin + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
