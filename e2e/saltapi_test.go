//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"strait/internal/lab"
)

const apiPassword = "correct horse"

var apiUsers = map[string][]any{
	"release": {".*", "@wheel", "@runner", "@jobs", "@hooks"},
	"oncall":  {map[string]any{"web*": []any{"test.ping", map[string]any{"test.echo": map[string]any{"args": []any{"hello"}}}}}},
}

func saltAPISettings(t *testing.T) map[string]any {
	return map[string]any{
		"sharedsecret": apiPassword, "external_auth": map[string]any{"sharedsecret": apiUsers},
		"netapi_enable_clients": []string{"local", "local_async", "local_batch", "local_subset", "runner", "runner_async", "wheel", "wheel_async"},
		"rest_cherrypy":         map[string]any{"host": "127.0.0.1", "port": lab.FreePort(t), "disable_ssl": true, "thread_pool": 4},
	}
}

func saltAPIAddr(settings map[string]any) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(settings["rest_cherrypy"].(map[string]any)["port"].(int)))
}

func addAPIUsers(s *strait) {
	for name, rights := range apiUsers {
		text, _ := json.Marshal(rights)
		add := s.command("user", "add", name, "--rights", string(text))
		add.Stdin = strings.NewReader(apiPassword + "\n")
		lab.Output(s.t, add)
	}
}

// Each of these is "USER pepper ARGUMENTS", or "USER METHOD PATH BODY" with a body of JSON or a form. The user "-" has no
// token. They run after commandLines, while the key New2 is still pending.
var saltAPICalls = []commandLine{
	{text: `release pepper * test.ping`},
	{text: `release pepper -G role:db test.arg_clean 1 b=2`},
	{text: `release pepper --batch=1 web01 test.echo hi`},
	{text: `release pepper --client=runner manage.up`},
	{text: `release pepper --client=runner manage.status tgt=db01`},
	{text: `release pepper --client=wheel key.list match=accepted`},
	{text: `release pepper --client=wheel key.finger match=web01`},
	{text: `release pepper --client=wheel key.reject match=New2`},
	{text: `oncall pepper web01 test.ping`},
	{text: `oncall pepper web01 test.echo hello`},
	{text: `oncall pepper web01 test.echo bye`},
	{text: `oncall pepper db01 test.ping`},
	{text: `oncall pepper * test.ping`},
	{text: `oncall pepper web01 cmd.run id`},
	{text: `oncall pepper --client=runner manage.up`},
	{text: `oncall pepper --client=wheel key.list_all`},

	{text: `- GET /login`},
	{text: `- POST /login username=release&password=wrong&eauth=sharedsecret`},
	{text: `- POST /login {"username": "oncall", "password": "correct horse", "eauth": "sharedsecret"}`},
	{text: `- POST / {"client": "local", "tgt": "*", "fun": "test.ping"}`},
	{text: `- GET /minions`},
	{text: `- GET /jobs`},
	{text: `- GET /events`},
	{text: `- POST /hook/x {}`},
	{text: `- POST /run {"client": "local", "tgt": "*", "fun": "test.ping"}`},
	{text: `- POST /run client=local&tgt=web01&fun=test.ping&username=oncall&password=correct+horse&eauth=sharedsecret`},
	{text: `release POST / client=local&tgt=web01&fun=test.arg_clean&arg=1&arg=[a]&kwarg={k: 2}`},
	{text: `release POST / [{"client": "local", "tgt": ["db01"], "tgt_type": "list", "fun": "test.false"}, {"client": "runner", "fun": "fileserver.envs"}]`},
	{text: `release POST / {"client": "local", "tgt": "none*", "fun": "test.ping"}`},
	{text: `release POST / {"client": "local_async", "tgt": "web01", "fun": "test.ping"}`},
	{text: `release POST / {"client": "local_subset", "tgt": "web*", "fun": "test.ping", "subset": 1}`},
	{text: `release POST / {"client": "wheel", "fun": "key.accept", "match": "New2", "include_rejected": true}`},
	{text: `release POST / {"client": "wheel", "fun": "key.delete", "match": "New2"}`},
	{text: `release POST / {"client": "runner_async", "fun": "fileserver.envs"}`},
	{text: `release POST / {"client": "wheel_async", "fun": "key.list_all"}`},
	{text: `release GET /jobs/20200101000000000000/`},
	{text: `release POST / {"client": "nonsense", "fun": "x.y"}`},
	{text: `release POST / {"client": `},
	{text: `release POST /minions {"tgt": "db01", "fun": "test.ping"}`},
	{text: `release GET /jobs/20200101000000000000`},
	{text: `release GET /keys/web01`},
	{text: `release POST /hook/deploy/done {"a": 1}`},
	{text: `release GET /nowhere`},
	{text: `release POST /logout`},
	{text: `release GET /keys`},
}

var apiNoise = regexp.MustCompile(`([0-9a-f]{2}:){31}[0-9a-f]{2}|\b20\d{18}\b|20\d\d-\d\d-\d\dT[\d:.]+|"(token|start|expire)": [^,\n]+`)

// callSaltAPI returns the status of each call and, if that is good, its answer with the keys sorted.
func callSaltAPI(t *testing.T, addr string) (outputs []string) {
	t.Helper()
	tokens := map[string]string{}
	for name := range apiUsers {
		_, _, tokens[name] = requestAPI(t, addr, "", "POST", "/login", "eauth=sharedsecret&username="+name+"&password="+apiPassword)
	}
	for _, call := range saltAPICalls {
		words := append(strings.SplitN(call.text, " ", 4), "")
		var status int
		var body string
		if words[1] == "pepper" {
			status, body = runPepper(t, addr, words[0], strings.Fields(call.text)[2:])
		} else if status, body, _ = requestAPI(t, addr, tokens[words[0]], words[1], words[2], words[3]); status >= 400 {
			body = ""
		}
		var data any
		if json.Unmarshal([]byte(body), &data) == nil {
			sorted, _ := json.MarshalIndent(data, "", " ")
			body = string(sorted)
		}
		outputs = append(outputs, fmt.Sprintf("%d %s", status, apiNoise.ReplaceAllString(body, "…")))
	}
	return outputs
}

func runPepper(t *testing.T, addr, user string, args []string) (int, string) {
	t.Helper()
	cmd := exec.Command(lab.Program(t, "pepper", "salt-pepper (scripts/setup)"),
		append([]string{"-u", "http://" + addr, "-a", "sharedsecret", "--username", user, "--password", apiPassword}, args...)...)
	cmd.Env = append(os.Environ(), "HOME="+lab.Dir(t), "no_proxy=127.0.0.1")
	result := lab.Run(t, cmd)
	if refused := strings.Contains(result.Stderr, "Authentication denied"); refused == (result.Code == 0) {
		t.Errorf("pepper %v as %s ended with %d:\n%s%s", args, user, result.Code, result.Stdout, result.Stderr)
	}
	return result.Code, cmp.Or(result.Stdout, result.Stderr)
}

func requestAPI(t *testing.T, addr, token, method, path, body string) (status int, answer, newToken string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+addr+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if strings.HasPrefix(body, "{") || strings.HasPrefix(body, "[") {
		request.Header.Set("Content-Type", "application/json")
	}
	if token != "" {
		request.Header.Set("X-Auth-Token", token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text), response.Header.Get("X-Auth-Token")
}
