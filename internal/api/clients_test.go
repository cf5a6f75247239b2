package api_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/value"
)

// A clientCall is a request as a real client makes it, and a part of the answer that the client reads.
type clientCall struct{ line, body, want string }

// replay logs in, and makes the calls. JID stands for the last jid that an answer began with.
func (f *fixture) replay(rights, contentType string, calls []clientCall) {
	f.t.Helper()
	f.addUser("acme", "client", rights)
	headers := []string{"Content-Type", contentType, "Accept", client.JSONType}
	login := f.want(http.StatusOK, "", "POST /login", `{"eauth":"pam","password":"`+password+`","username":"client"}`, headers...)
	f.wantText("the login", login.body, `"perms":[]`, false)
	if server := login.header.Get("Server"); server == "" || strings.Contains(server, "TornadoServer") {
		f.t.Errorf("the Server header is %q", server)
	}
	token, jid := login.header.Get(client.TokenHeader), ""
	for _, call := range calls {
		line, body, status := strings.Replace(call.line, "JID", jid, 1), strings.Replace(call.body, "JID", jid, 1), http.StatusOK
		if line == "POST /minions" {
			status = http.StatusAccepted
		}
		got := f.want(status, token, line, body, headers...).body
		if strings.Contains(call.line+call.body, "JID") { // which the client asks for until it is there
			lab.Eventually(f.t, "the return", func() bool { return strings.Contains(f.want(status, token, line, body, headers...).body, call.want) })
			continue
		}
		f.wantText(line+" "+body, got, call.want, true)
		if started, ok := strings.CutPrefix(got, `{"return":[{"jid":"`); ok {
			jid, _, _ = strings.Cut(started, `"`)
		}
	}
}

// These were recorded from SaltGUI 1.35 in Chromium, but for those that need a stock minion's functions.
func TestSaltGUIsRequests(t *testing.T) {
	f := newFixture(t, "", `nodegroups = { fronts = "web*" }`+"\n"+`salt_options = { saltgui_use_cache_for_pillar = true }`)
	f.minionWithData("web01", "front")
	f.minionWithData("db01", "db")
	f.key("db02", "pending")
	f.replay(`['.*', '@runner', '@wheel', '@jobs', '@pillar']`, "text/plain;charset=UTF-8", []clientCall{
		{"POST /", `{"client":"wheel","fun":"config.values"}`, `"saltgui_use_cache_for_pillar":true`},
		{"POST /", `{"client":"wheel","fun":"key.list_all"}`, `"minions_pre":["db02"]`},
		{"POST /", `{"client":"wheel","fun":"minions.connected"}`, `"return":["db01","web01"]`},
		{"POST /", `{"client":"wheel","fun":"key.finger","match":"*"}`, `"minions_pre":{"db02":"`},
		{"POST /", `{"client":"local","fun":"grains.items","tgt_type":"glob","tgt":"*"}`, `"stage":"prod"`},
		{"POST /", `{"client":"local","fun":"grains.items","tgt_type":"list","tgt":"web01"}`, `{"return":[{"web01":{`},
		{"POST /", `{"client":"local","fun":"pillar.items","tgt_type":"list","tgt":"db01"}`, `{"db01":{"secret":"swordfish"}}`},
		{"POST /", `{"client":"runner","fun":"cache.grains","tgt":"*"}`, `"web01":{`},
		{"POST /", `{"client":"runner","fun":"cache.pillar","tgt":"db01"}`, `{"db01":{"secret":"swordfish"}}`},
		{"POST /", `{"client":"runner","fun":"manage.versions"}`, `"Master":"`},
		{"POST /", `{"client":"local","full_return":true,"fun":"test.version","tgt":"N@fronts","tgt_type":"compound"}`, `[{"web01":{"ret":`},
		{"POST /", `{"client":"runner","fun":"jobs.list_jobs"}`, `"Function":"grains.items"`},
		{"POST /", `{"client":"runner","fun":"jobs.list_jobs","search_function":["state.highstate","state.apply"]}`, `{"return":[{}]}`},
		{"POST /", `{"client":"runner","fun":"jobs.active"}`, `{"return":[{`},
		{"POST /", `{"client":"local_async","fun":"test.echo","tgt":"web01","full_return":false,"tgt_type":"glob","arg":["hi"]}`, `"minions":["web01"]`},
		{"POST /", `{"client":"runner","fun":"jobs.list_job","jid":"JID"}`, `"Result":{"web01":{"return":"hi"`},
		{"POST /", `{"client":"runner","full_return":false,"fun":"doc.wheel"}`, `"key.accept":"Accept`},
		{"POST /logout", `{}`, `cleared`},
	})
}

func TestJenkinssRequests(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.minion("web02")
	f.replay(`['test.*', '@jobs', '@manage', '@hooks']`, client.JSONType, []clientCall{
		{"POST /minions", `{"client":"local_async","tgt":"web01","expr_form":"list","fun":"test.echo","arg":"hi"}`, `"jid":"`},
		{"GET /jobs/JID", ``, `"Minions":["web01"]`},
		{"GET /jobs/JID", ``, `"Result":{"web01":{"return":"hi"`},
		{"POST /", `{"client":"local_batch","tgt":"web01","tgt_type":"glob","batch":"50%","batch_wait":"0","fun":"test.ping"}`, `[{"web01":true}]`},
		{"POST /", `{"client":"runner","fun":"manage.present"}`, `[["web01","web02"]]`},
		{"POST /hook/build/done", `{}`, `"success":true`},
	})
	subset := f.low(f.user("subset", `['test.*']`), `{"client":"local_subset","tgt":"*","tgt_type":"glob","sub":1,"fun":"test.ping"}`)
	if subset.(*value.Map).Len() != 1 {
		t.Errorf("a subset of one gave %s", subset)
	}
}

func TestAlcalisRequests(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	f.key("web02", "pending")
	f.replay(`['.*', '@runner', '@wheel']`, client.JSONType, []clientCall{
		{"POST /", `[{"client":"wheel","fun":"key.list_all"}]`, `"minions_denied":[]`},
		{"POST /", `[{"client":"wheel","fun":"key.finger","match":"web02","hash_type":"sha256"}]`, `"return":{"minions_pre":{"web02":"`},
		{"POST /", `[{"client":"wheel","fun":"key.accept","match":"web02","include_rejected":true,"include_denied":true}]`, `{"minions":["web02"]}`},
		{"POST /", `[{"client":"local","tgt":"web01","fun":"sys.list_functions"}]`, `"test.ping"`},
		{"POST /", `[{"client":"runner","fun":"doc.wheel"}]`, `"key.delete":"Delete`},
		{"GET /minions/web01/", ``, `"stage":"prod"`},
	})
}

func TestTheWebApplicationIsServedAndNothingBesideIt(t *testing.T) {
	f := newFixture(t, `app = "gui/index.html"`+"\n"+`static = "gui/static"`, "")
	lab.WriteTree(t, f.dir, map[string]string{
		"gui/index.html": "<title>GUI</title>", "gui/private.txt": "swordfish", "gui/static/main.js": "start()", "gui/static/.git/config": "swordfish",
	})
	f.check(os.Symlink(filepath.Join(f.dir, "pillar/db.sls"), filepath.Join(f.dir, "gui/static/link")))
	for _, path := range []string{"/", "/?minionid=web01", "/app", "/app/keys"} {
		f.wantText(path, f.want(http.StatusOK, "", "GET "+path, "", "Accept", "text/html,*/*").body, "<title>GUI", true)
	}
	f.wantText("a script", f.want(http.StatusOK, "", "GET /static/main.js", "").header.Get("Content-Type"), "javascript", true)
	f.wantText("the top, for a program", f.want(http.StatusOK, "", "GET /", "").body, "Welcome", true)
	f.wantText("the console", f.want(http.StatusOK, "", "GET /console/", "", "Accept", "text/html").body, "<title>GUI", false)
	for _, path := range []string{
		"/static/", "/static/absent.txt", "/static/../private.txt", "/static/%2e%2e/private.txt", "/static/.git/config", "/static/link", "/private.txt", "/apple",
	} {
		f.want(http.StatusNotFound, "", "GET "+path, "")
	}
}
