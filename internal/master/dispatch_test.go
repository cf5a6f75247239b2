package master

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const treesTenant = openTenant + "file_roots = { base = [\"salt\"] }\npillar_roots = { base = [\"pillar\"] }\n"

var trees = map[string]string{
	"salt/motd.txt":  "hello\n",
	"pillar/top.sls": "base:\n  '*': [own]\n",
	"pillar/own.sls": "mine: {{ grains.id }}\n",
}

func TestEachMinionHasItsOwnKeys(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	seen := map[string]bool{}
	for i := range 6 { // clones, with one RSA key between them
		m := r.signedIn(fmt.Sprint("web", i), 2+i%2)
		seen[string(m.session.Keys.AES.Text())], seen[string(m.session.Keys.Session.Text())] = true, true
		m.frames, m.dial = nil, func() net.Conn { return r.dialFrom("127.0.0.9", "") } // where nobody has signed in
		wantJSON(t, "the pillar", m.pillar("id", "web0"), fmt.Sprintf(`{"mine":%q}`, m.ID))
	}
	if len(seen) != 12 {
		t.Errorf("six minions have %d keys", len(seen))
	}
}

func TestKeysOutliveARestart(t *testing.T) {
	r := newRig(t, treesTenant, trees)
	minions := []*minion{r.signedIn("old", 2), r.signedIn("new", 3)}
	r.restart()
	for _, m := range minions {
		m.frames = nil
		wantJSON(t, "the environments", m.ask("_file_envs"), `["base"]`)
	}
}

// CVE-2013-4439, CVE-2024-38822: no command can be had without a key, or under another's name.
func TestEveryCommandNeedsItsMinionsKey(t *testing.T) {
	r := newRig(t, treesTenant+"[tenant.globex]\nauto_accept = true\nlisten = [\"127.0.0.1:0\"]\n", trees)
	victim, attacker, foreigner := r.signedIn("db01", 3), r.signedIn("web01", 3), r.minion("db01", 3)
	foreigner.dial = func() net.Conn { return r.dialFrom("127.0.0.1", "globex") }
	check(t, foreigner.signIn())
	job := r.publish(time.Minute, "db01")

	for _, cmd := range slices.Sorted(maps.Keys(commands)) {
		for name, thief := range map[string]*minion{"a neighbour's": attacker, "another tenant's": foreigner} {
			for _, version := range []int{2, 3} {
				if version == 2 && thief == attacker {
					continue // that would be the attacker itself
				}
				posing := *victim
				posing.session, posing.version = thief.session, version
				if got := posing.ask(cmd, "id", "db01"); got != signInAgain {
					t.Errorf("%s under %s key, in version %d: %v", cmd, name, version, got)
				}
			}
		}
		want := commands[cmd]
		if got := attacker.ask(cmd, "id", "db01", "jid", jidOf(job), "path", "motd.txt", "saltenv", "base"); !value.Equal(got, want) {
			t.Errorf("%s with another's id inside: %v", cmd, got)
		}
	}
	wantJSON(t, "the victim's job", r.states(job), `{"db01":"offline"}`)
	wantJSON(t, "the keys", r.keys("acme"), `["db01 accepted","web01 accepted"]`)
}

// CVE-2020-11651, CVE-2024-22231, CVE-2025-22236.
func TestTheCommandTableIsFixed(t *testing.T) {
	m := newRig(t, openTenant, nil).signedIn("web01", 3)
	for _, cmd := range []string{"_prep_auth_info", "_send_pub", "publish", "wheel", "_syndic_return", "minion_publish", "_auth", ""} {
		wantJSON(t, cmd, m.ask(cmd), "false")
	}
}

// CVE-2025-62349.
func TestAKeyMayNotGoBackToAnOlderEnvelope(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 2)
	r.signedIn("web01", 3) // anyone could have sent this, so it changes nothing
	wantJSON(t, "version 2", m.ask("_master_tops"), "{}")
	m.version = 3
	wantJSON(t, "version 3", m.ask("_master_tops"), "{}")
	r.restart()
	m.version, m.frames = 2, nil
	wantJSON(t, "version 2 again", m.ask("_master_tops"), `"bad load"`)
	wantRefusal(t, m, errSignInAgain)
	wantJSON(t, "a neighbour in version 2", r.signedIn("web02", 2).ask("_master_tops"), "{}")

	check(t, r.Reload(must(r.load(openTenant+"minimum_auth_version = 3\n"))))
	wantRefusal(t, r.minion("web02", 2), errSignInAgain)
}

func TestAGrantHasALimit(t *testing.T) {
	r := newRig(t, tokenTenant, nil)
	roles := func(size int) *value.Map { return value.MapOf("roles", strings.Repeat("x", size)) }
	check(t, r.handle().Trust.Set(t.Context(), "test", "web01", roles(maxGrant-16)))
	_, errToken := r.handle().Enrol.CreateToken(t.Context(), "test", enrol.Token{Grains: roles(maxGrant), Uses: 1, Expires: time.Now().Add(time.Hour)})
	for _, err := range []error{errToken, r.handle().Trust.Set(t.Context(), "test", "web01", roles(maxGrant))} {
		if !refusal.Is(err, refusal.Invalid) {
			t.Errorf("a grant over the limit gives %v", err)
		}
	}
}

// CVE-2016-9639.
func TestDeletingAKeyDropsAllThatItHadAndNobodyElses(t *testing.T) {
	r := newRig(t, tokenTenant+"auto_accept = true\n", nil)
	gone, stays := r.signedIn("web01", 3), r.signedIn("web02", 2)
	goneStream, staysStream := gone.subscribe(), stays.subscribe()
	gone.pillar("os", "Debian")
	gone.ask("_mine", "data", value.MapOf("ip", "192.0.2.1"))
	check(t, r.handle().Trust.Set(t.Context(), "test", "web01", value.MapOf("roles", "db")))

	r.changeKey(enrol.Delete, "web01", store.Accepted)
	wantClosed(t, goneStream)
	wantClosed(t, gone.conn)
	r.publish(time.Minute, "web02")
	wantJSON(t, "the neighbour's job", staysStream.next().Get("fun"), `"test.ping"`)

	r.signedIn("web01", 3) // the same id and RSA key, enrolled anew
	gone.frames = nil
	wantJSON(t, "a request under the old AES key", gone.ask("_master_tops"), `"bad load"`)
	wantJSON(t, "its grains", must(r.handle().Trust.Of(t.Context(), "web01")).Grains, `{"id":"web01"}`)
	wantJSON(t, "its mine", stays.ask("_mine_get", "tgt", "*", "fun", "ip"), "{}")
}

func TestRevokeAuth(t *testing.T) {
	r := newRig(t, openTenant+"allow_minion_key_revoke = false\n", nil)
	m := r.signedIn("web01", 3)
	r.signedIn("web02", 3)
	wantJSON(t, "forbidden", m.ask("revoke_auth"), "false")
	check(t, r.Reload(must(r.load(openTenant))))
	wantJSON(t, "allowed", m.ask("revoke_auth"), "true")
	wantJSON(t, "the keys", r.keys("acme"), `["web02 accepted"]`)
}

// CVE-2024-38823.
func TestAReplayIsNotDoneAgain(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, now := r.signedIn("web01", 3), time.Now().Unix()
	put := func(v string, ts int64) *value.Map {
		return value.MapOf("cmd", "_mine", "data", value.MapOf("f", v), "ts", ts)
	}
	old := put("old", now-3600)
	m.request(old)
	m.request(put("new", now))
	wantJSON(t, "a retry", m.request(old), "true")
	for range 100 {
		m.request(put("new", now))
	}
	wantJSON(t, "a late replay", m.request(old), "false")
	wantJSON(t, "the mine", m.ask("_mine_get", "tgt", "*", "fun", "f"), `{"web01":"new"}`)

	check(t, r.Reload(must(r.load(openTenant+"request_server_ttl = 60\n"))))
	wantJSON(t, "within request_server_ttl", m.ask("_register_resources", "ts", time.Now().Unix()), "true")
	wantJSON(t, "beyond it", m.ask("_register_resources", "ts", now-61), "{}")
}

func TestSignatures(t *testing.T) {
	r := newRig(t, treesTenant+"require_minion_sign_messages = true\nrequire_minion_sign_fileserver_messages = \"strict*\"\n", trees)
	event := []any{"cmd", "_minion_event", "tag", "app/deployed"}
	file := []any{"cmd", "_file_envs"}
	for name, c := range map[string]struct {
		id     string
		load   []any
		signer int
		want   string
	}{
		"signed report":        {"lax", event, 1, "true"},
		"unsigned report":      {"lax", event, 0, "false"},
		"forged report":        {"lax", event, 2, "false"},
		"signed file request":  {"strict", file, 1, `["base"]`},
		"unsigned, demanded":   {"strict", file, 0, `"bad load"`},
		"unsigned, undemanded": {"lax", file, 0, `["base"]`},
		"forged, undemanded":   {"lax", file, 2, `"bad load"`},
	} {
		load := value.MapOf(c.load...)
		if c.signer > 0 {
			check(t, (&auth.Minion{Key: rsaKeys()[c.signer]}).SignRequest(load, 3))
		}
		wantJSON(t, name, r.signedIn(c.id, 3).request(load), c.want)
	}
}

func TestFileCommands(t *testing.T) {
	m := newRig(t, treesTenant, trees).signedIn("web01", 2)
	at := func(path string, more ...any) []any { return append([]any{"saltenv", "base", "path", path}, more...) }
	for _, c := range []struct {
		cmd    string
		fields []any
		want   string
	}{
		{"_serve_file", at("motd.txt", "loc", 1), `{"data":"ello\n","dest":"motd.txt"}`},
		{"_serve_file", at("motd.txt", "loc", 6), `{"data":"","dest":"motd.txt"}`},
		{"_serve_file", at("../master.toml"), `{"data":"","dest":""}`},
		{"_file_hash", at("motd.txt"), `{"hsum":"5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03","hash_type":"sha256"}`},
		{"_file_hash", at("absent"), `""`},
		{"_file_find", at("absent"), `{"path":"","rel":""}`},
		{"_file_hash_and_stat", at("absent"), `["",null]`},
		{"_file_list", at(""), `["motd.txt"]`},
		{"_file_list", []any{"saltenv", "absent"}, `[]`},
		{"_file_list_emptydirs", at(""), `[]`},
		{"_symlink_list", at(""), `{}`},
		{"_file_recv", []any{"path", []any{"a"}, "data", "x"}, `false`},
	} {
		wantJSON(t, fmt.Sprint(c.cmd, c.fields), m.ask(c.cmd, c.fields...), c.want)
	}
	if stat := m.ask("_file_find", at("motd.txt")...).(*value.Map).List("stat"); len(stat) != 10 || stat[6] != int64(6) {
		t.Errorf("the stat is %v", stat)
	}
	packed := m.ask("_serve_file", at("motd.txt", "gzip", 99)...).(*value.Map).Bytes("data")
	wantJSON(t, "a compressed chunk", must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed))))), `"hello\n"`)
}

func TestFailureNeverLooksLikeAbsence(t *testing.T) {
	for name, settings := range map[string]string{
		"a bad policy":      "policy = \"policy.yaml\"\n",
		"a failing command": "trusted_grains = [\"roles\"]\ntrusted_command = \"false\"\n",
	} {
		t.Run(name, func(t *testing.T) {
			files := maps.Clone(trees)
			files["policy.yaml"] = "fiels: []\n"
			r := newRig(t, treesTenant+settings, files)
			m := r.signedIn("web01", 3)
			for cmd, refused := range commands {
				if refused == signInAgain {
					m.wantNoAnswer(cmd, "saltenv", "base", "path", "motd.txt")
				}
			}
			wantJSON(t, "the pillar's keys", m.pillar().Keys(), `["_errors"]`)
		})
	}
}

func TestAPillarFailureIsTheLogsToTell(t *testing.T) {
	r := newRig(t, treesTenant, map[string]string{
		"pillar/top.sls": "base:\n  '*': [good, bad]\n", "pillar/good.sls": "a: 1\n", "pillar/bad.sls": "\nb: {{ hunter2 }}\n",
	})
	if got := r.signedIn("web01", 3).pillar(); got.Len() != 2 || got.Int("a") != 1 || !got.Has("_errors") || strings.Contains(got.String(), "hunter2") {
		t.Errorf("the minion got %v", got)
	}
	if cause := r.refused(refusal.PillarFailed)["cause"].(string); !strings.Contains(cause, "bad.sls:2") {
		t.Errorf("the log says %q", cause)
	}
}

// CVE-2025-22237, CVE-2025-22241.
func TestAMinionCannotNameAnExternalPillar(t *testing.T) {
	m := newRig(t, treesTenant, trees).signedIn("web01", 3)
	wantJSON(t, "the pillar's keys", m.ask("_pillar", "ext", value.MapOf("cmd_json", "id")).(*value.Map).Keys(), `["_errors"]`)
	wantJSON(t, "without one", m.ask("_pillar", "ext", nil, "pillar_override", value.MapOf("x", 1)), `{"mine":"web01","x":1}`)
}

func TestMine(t *testing.T) {
	r := newRig(t, treesTenant+"trusted_grains = [\"roles\"]\n", map[string]string{
		"pillar/top.sls": "base:\n  '*': [own]\n", "pillar/own.sls": "secret: hunter2\npeers: {{ salt['mine.get']('secret:hunter2', 'key', 'pillar') }}\n",
	})
	db, app, liar := r.signedIn("db01", 3), r.signedIn("app01", 2), r.signedIn("liar", 3)
	check(t, r.handle().Trust.Set(t.Context(), "test", "app01", value.MapOf("roles", "app")))
	db.ask("_mine", "data", value.MapOf("ip", "192.0.2.1", "key",
		value.MapOf(mineACL, 1, mineData, "k", "allow_tgt", "roles:app", "allow_tgt_type", "grain")))

	wantJSON(t, "a liar's template", liar.pillar("roles", "app").Get("peers"), `{}`)
	wantJSON(t, "an allowed template", app.pillar().Get("peers"), `{"db01":"k"}`)
	wantJSON(t, "allowed", app.ask("_mine_get", "tgt", "db*", "fun", "ip,key"), `{"ip":{"db01":"192.0.2.1"},"key":{"db01":"k"}}`)
	wantJSON(t, "not allowed", liar.ask("_mine_get", "tgt", "db*", "fun", []any{"ip", "key"}), `{"ip":{"db01":"192.0.2.1"}}`)
	for kind, guess := range map[string]string{"pillar": "secret:h*", "pillar_pcre": "secret:h.*", "compound": "I@secret:h*"} {
		wantJSON(t, "guessing by "+kind, liar.ask("_mine_get", "tgt", guess, "tgt_type", kind, "fun", "ip"), `{}`)
	}
	db.ask("_mine_delete", "fun", "ip")
	wantJSON(t, "after a delete", app.ask("_mine_get", "tgt", "*", "fun", "ip,key"), `{"key":{"db01":"k"}}`)
	db.ask("_mine_flush")
	wantJSON(t, "after a flush", app.ask("_mine_get", "tgt", "*", "fun", "key"), `{}`)
}

// CVE-2025-22236, CVE-2025-22239.
func TestEventsCarryTheProvenSenderAndNoReservedTag(t *testing.T) {
	r := newRig(t, openTenant+"max_event_size = 2000\n", nil)
	m := r.signedIn("web01", 2)
	events := r.handle().Events.Listen(t.Context())
	for _, tag := range []string{
		"salt/auth", "salt/key", "salt/job/1/new", "salt/job/1/ret/web01", "salt/job/1/publish", "salt/job/1/prog/db01/0",
		"salt/minion/db01/start", "salt/beacon/db01/load", "/salt/run/1/ret", falseClaimTag, "a\nb", "",
	} {
		wantJSON(t, tag, m.ask("_minion_event", "tag", tag), "false")
	}
	wantJSON(t, "a large event", m.ask("_minion_event", "tag", "big", "data", make([]byte, 2000)), "false")
	m.ask("_minion_event", "tag", "salt/minion/web01/start", "tok", "secret")
	m.ask("_minion_event", "events", []any{value.MapOf("tag", "salt/beacon/web01/load", "data", value.MapOf("id", "db01"))})
	var got []string
	for event, err := range events {
		check(t, err)
		if got = append(got, fmt.Sprint(event.Tag, " ", event.Data.Get("id"), " ", event.Data.Has("tok"))); len(got) == 2 {
			break
		}
	}
	wantJSON(t, "the events", got, `["salt/minion/web01/start web01 false","salt/beacon/web01/load web01 false"]`)
}

func TestATenantOverItsQuotaStoresNoMore(t *testing.T) {
	r := newRig(t, openTenant+"max_stored_bytes = 3000\n", nil)
	m := r.signedIn("web01", 3)
	job := r.publish(time.Minute, "web01")
	wantJSON(t, "under it", m.ask("_mine", "data", value.MapOf("f", make([]byte, 3000))), "true")
	lab.Eventually(t, "the quota to bite", func() bool { return m.ask("_mine", "data", nothing) == false })
	wantJSON(t, "a return of its own", m.ask("_return", "jid", "req"), "false")
	wantJSON(t, "a return that was asked for", m.ask("_return", "jid", jidOf(job)), "true")
	m.ask("_mine_flush")
	lab.Eventually(t, "room again", func() bool { return m.ask("_mine", "data", nothing) == true })
}

func TestABoxThatHoldsNoLoadIsRefused(t *testing.T) {
	m := newRig(t, openTenant, nil).signedIn("web01", 2)
	reply := must(m.exchange(value.MapOf("enc", "aes", "version", 2, "load", m.requestKey().Seal("", wire.Packed{0xc1}))))
	wantJSON(t, "the reply", reply, `"bad load"`)
}
