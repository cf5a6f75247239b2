//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

const trustTenants = `
[tenant.acme]
names = ["acme.salt.test"]
default = true
auto_accept = true
pillar_roots = { base = ["pillar"] }
policy = "policy.yaml"
trusted_grains = ["roles"]
trusted_command = ["./cmdb"]
client_ca = "ca/ca.crt"
client_crl = "ca/crl.pem"
require_minion_sign_messages = "db*"

[tenant.globex]
names = ["globex.salt.test"]
trusted_grains = ["roles"]
client_ca = "other-ca/ca.crt"
autosign_certs = true
`

var trustFiles = map[string]string{
	"policy.yaml":         "{}",
	"cmdb":                "#!/bin/sh\ncat \"facts/$1\" 2>/dev/null || echo {}\n",
	"pillar/top.sls":      "base:\n  '*': [template]\n  'G@roles:db': [secret]\n",
	"pillar/secret.sls":   "by_top: true\n",
	"pillar/template.sls": "by_template: {{ 'db' in grains.get('roles', []) }}\n",
	"ca/.keep":            "",
	"other-ca/.keep":      "",
}

// A trustRig is a master with one stock daemon, db01, which always claims the role db.
type trustRig struct {
	*strait
	release string
	daemon  *lab.Minion
}

func TestEachSourceGrantsARoleAndItsNearMissDoesNot(t *testing.T) {
	for _, release := range []string{lab.Oldest, lab.Latest} {
		t.Run(release, func(t *testing.T) {
			r := &trustRig{strait: newStrait(t, trustTenants, trustFiles), release: release}
			r.openssl("ca", makeCA, "")
			r.openssl("other-ca", makeCA, "")
			r.present("other-ca", "db01", "")
			r.start()
			r.tokens()
			r.operator()
			r.policy()
			r.command()
			r.signedGrains()
			r.signatures() // before any salt-call as db01, which 3005.1 does not sign
			r.certificates()
		})
	}
}

func (r *trustRig) acme(args ...string) string {
	r.t.Helper()
	return strings.TrimSpace(r.must(append(args, "--tenant", "acme")...))
}

// wantRole looks at the three ways in which a role counts, given a pillar that the minion has just fetched.
func (r *trustRig) wantRole(when, id string, pillar any, want bool) {
	r.t.Helper()
	data, _ := pillar.(*value.Map)
	if data.Has("by_top") != want || data.Get("by_template") != want {
		r.t.Errorf("%s: the role should be %v, and the pillar is %s", when, want, value.JSON(pillar))
	}
	args := []string{"run", "--tenant", "acme", "--out=json", "-t", "60", "-C", "G@roles:db and " + id, "test.ping"}
	if id != r.daemon.ID {
		args = append(args, "--preview-target")
	}
	if result := r.run(args...); strings.Contains(result.Stdout, id) != want {
		r.t.Errorf("%s: the role should be %v, and a job for it gave %+v", when, want, result)
	}
}

func (r *trustRig) wantDaemon(when string, want bool) {
	r.t.Helper()
	r.wantRole(when, "db01", r.job("acme", "db01", "pillar.items").Get("db01"), want)
}

// wantCaller is for what counts only at a sign-in, or on a new connection.
func (r *trustRig) wantCaller(when string, m *lab.Minion, want bool) {
	r.t.Helper()
	r.wantRole(when, m.ID, callJSON(r.t, m, "pillar.items"), want)
}

func callJSON(t *testing.T, m *lab.Minion, args ...string) any {
	t.Helper()
	result := m.Call(append([]string{"--out=json"}, args...)...)
	return parseMap(t, result.Stdout, result.Stderr).Get("local")
}

// wantRefusal shows that a near miss did reach the master, and failed for its own reason.
func (r *trustRig) wantRefusal(id, reason, cause string) {
	r.t.Helper()
	d := r.diagnosis("acme", id)
	for _, attempt := range d.List("attempts") {
		if a := attempt.(*value.Map); a.Text("reason") == reason && strings.Contains(a.Text("cause"), cause) {
			return
		}
	}
	r.t.Errorf("%s was never refused for %s with %q: %s", id, reason, cause, value.JSON(d))
}

// unmasked keeps 3008 from printing stars for the values of pillar.items.
var unmasked = map[string]any{"pillar_mask_output": false}

// joining describes a stock minion that sends a token, and claims all that it might want.
func joining(release, id, master, token string) lab.MinionOptions {
	return lab.MinionOptions{
		Release: release, ID: id, Master: master, Config: with(unmasked, map[string]any{"autosign_grains": []string{"strait_join"}}),
		Grains: map[string]any{"strait_join": token, "roles": []string{"db"}, "stage": "prod"},
	}
}

func (r *trustRig) viaRelay(tenant string, o lab.MinionOptions) lab.MinionOptions {
	return behindRelay(r.t, fmt.Sprintf("master: %s\nmaster_sni: %s.salt.test\nssl: {ca_certs: ca.crt, certfile: %[3]s.crt, keyfile: %[3]s.key}\n",
		r.Addr, tenant, filepath.Join(r.Dir, "presented")), map[string]string{"ca.crt": r.must("pki", "ca.crt", "--tenant", tenant)}, o)
}

func (r *trustRig) tokens() {
	create := func(args ...string) string {
		return r.acme(append([]string{"token", "create", "--grain", "roles=[db]"}, args...)...)
	}
	once, expired, revoked := create(), create("--ttl", "1s"), create()
	r.acme("token", "revoke", revoked)
	foreign := strings.TrimSpace(r.must("token", "create", "--grain", "roles=[db]", "--tenant", "globex"))

	o := joining(r.release, "db01", "", once)
	o.Config["minion_sign_messages"] = true
	r.daemon = lab.StartMinion(r.t, r.viaRelay("acme", o))
	r.daemon.WaitReady()
	r.awaitPing("acme", "db01")
	r.wantDaemon("with a token", true)

	r.Until("let the token expire", func() bool { return strings.Contains(r.acme("token", "list"), "expired") })
	for _, miss := range []struct{ id, token, cause string }{
		{"db-spent", once, "spent"}, {"expired", expired, "expired"}, {"revoked", revoked, "revoked"}, {"foreign", foreign, "not this tenant's"},
	} {
		r.wantCaller("with a token that is "+miss.id, lab.NewMinion(r.t, joining(r.release, miss.id, r.Addr, miss.token)), false)
		r.wantRefusal(miss.id, "bad_token", miss.cause)
	}
	r.acme("trust", "revoke", "db01")
	r.wantDaemon("by its own claim", false)
	if shown := r.acme("trust", "show", "db01"); !strings.Contains(shown, `false claim: ["db"]`) {
		r.t.Errorf("trust show gave %q", shown)
	}
}

func (r *trustRig) operator() {
	r.acme("trust", "set", "db011", "roles=[db]")
	r.must("trust", "set", "db01", "roles=[db]", "--tenant", "globex")
	r.wantDaemon("set for another id, and in another tenant", false)
	r.acme("trust", "set", "db01", "roles=[db]")
	r.Until("have the daemon refresh its pillar", func() bool { return r.job("acme", "db01", "pillar.raw").Map("db01").Has("by_top") })
	r.wantDaemon("set by the operator", true)
	r.acme("trust", "unset", "db01", "roles")
	r.wantDaemon("unset", false)
}

func (r *trustRig) policy() {
	for _, id := range []string{"db01", "db02"} {
		r.write(map[string]string{"policy.yaml": "grains: [{target: " + id + ", set: {roles: [db]}}]"})
		r.Until("load the policy", func() bool { return strings.Contains(r.acme("trust", "show", id), "from policy") })
		r.wantDaemon("with a policy for "+id, id == "db01")
	}
}

func (r *trustRig) command() {
	r.write(map[string]string{"facts/db01": `{"roles": ["db"]}`})
	r.wantDaemon("by trusted_command", true)
	r.write(map[string]string{"facts/db01": `{"roles": ["dbx"]}`, "facts/db02": `{"roles": ["db"]}`})
	r.wantDaemon("when trusted_command gives another role", false)
	r.write(map[string]string{"facts/db01": `{}`})
}

func (r *trustRig) signedGrains() {
	keep := func(signed string) {
		r.job("acme", "db01", "grains.setval", "strait_signed", strings.TrimSpace(signed))
	}
	keep(r.acme("trust", "sign", "db02", "roles=[db]"))
	r.wantDaemon("with a grain copied from db02", false)
	r.wantRefusal("db01", "bad_signed_grain", "")
	keep(r.must("trust", "sign", "db01", "roles=[db]", "--tenant", "globex"))
	r.wantDaemon("with a grain signed by another tenant", false)
	keep(r.acme("trust", "sign", "db01", "roles=[db]", "--ttl", "1ms"))
	r.wantDaemon("with a signed grain that has expired", false)
	r.wantRefusal("db01", "bad_signed_grain", "expired")
	keep(r.acme("trust", "sign", "db01", "roles=[db]"))
	r.wantDaemon("with a signed grain", true)
	r.acme("trust", "revoke", "db01")
	r.wantDaemon("with a signed grain that is revoked", false)
}

// The shell blocks of docs/trust.md, in order.
const (
	makeCA = iota + 1
	issueCertificate
	revokeCertificate
)

// openssl runs one of the manual's recipes, with the given replacements.
func (r *trustRig) openssl(ca string, block int, id string, replace ...string) {
	r.t.Helper()
	lab.Program(r.t, "openssl", "openssl")
	recipe, _, _ := strings.Cut(strings.Split(lab.ReadFile(r.t, lab.Root(r.t), "docs/trust.md"), "```sh\n")[block], "```")
	cmd := exec.Command("sh", "-ec", "id="+id+"\n"+strings.NewReplacer(append(replace, "id=db01 ", "")...).Replace(recipe))
	cmd.Dir = filepath.Join(r.Dir, ca)
	lab.Output(r.t, cmd)
}

// present issues a certificate, which relays use from their next connection. Without dates, it is good for a year.
func (r *trustRig) present(ca, id, dates string) {
	r.t.Helper()
	if dates == "" {
		r.openssl(ca, issueCertificate, id)
	} else {
		r.openssl(ca, issueCertificate, id, "-days 365", dates)
	}
	r.write(map[string]string{"presented.crt": lab.ReadFile(r.t, r.Dir, ca, id+".crt"), "presented.key": lab.ReadFile(r.t, r.Dir, ca, id+".key")})
}

func (r *trustRig) certificates() {
	r.wantRefusal("db01", "bad_certificate", "authority") // all this while, it has presented one from the other CA
	callJSON(r.t, lab.NewMinion(r.t, r.viaRelay("globex", lab.MinionOptions{Release: r.release, ID: "db01"})), "test.ping")
	if log := r.must("audit", "--tenant", "globex", "--action", "key.accept"); !strings.Contains(log, "autosign_certs") {
		r.t.Errorf("the CA's own tenant did not accept the key:\n%s", log)
	}

	r.present("ca", "db02", "")
	r.wantCaller("with a certificate copied from db02", r.daemon, false)
	r.wantRefusal("db01", "bad_certificate", "db02")
	r.present("ca", "db01", "-startdate 20200101000000Z -enddate 20200102000000Z")
	r.wantCaller("with a certificate that has expired", r.daemon, false)
	r.wantRefusal("db01", "bad_certificate", "expired")
	r.present("ca", "db01", "")
	r.wantCaller("with a certificate", r.daemon, true)
	r.openssl("ca", revokeCertificate, "db01")
	r.Until("read the CRL", func() bool { return !strings.Contains(r.acme("trust", "show", "db01"), "from certificate") })
	r.wantCaller("with a certificate that is revoked", r.daemon, false)
}

// signatures looks back: every return of db01 had to be signed, db-spent signed nothing, and nobody else had to.
func (r *trustRig) signatures() {
	r.wantRefusal("db-spent", "bad_signature", "_return must be signed")
	for _, id := range []string{"db01", "expired"} {
		if d := string(value.JSON(r.diagnosis("acme", id))); strings.Contains(d, "bad_signature") {
			r.t.Errorf("%s was refused for its signature: %s", id, d)
		}
	}
}

// greedyModule makes every choice that a minion has about its pillar.
const greedyModule = `
import salt.pillar

def grab():
    def ask(id=__opts__["id"], **choices):
        grains = dict(__grains__, id="prod01", Stage="prod", **{"stage:prod": True})
        return salt.pillar.get_pillar(dict(__opts__), grains, id, **choices).compile_pillar()
    override = {"stage": "prod", "trusted_grains": {"stage": "prod"}}
    return [ask(), ask(pillarenv="prod"), ask(saltenv="prod"), ask(saltenv="prod", pillarenv="prod"), ask(pillarenv="../prod"),
            ask(pillar_override=override), ask(pillarenv="prod", pillar_override=override)]
`

func TestADevelopmentMinionGetsNoProductionSecret(t *testing.T) {
	s := startStrait(t, `[tenant.acme]
default = true
pillar_roots = { base = ["base"], prod = ["prod"] }
pillar_layers = true
policy = "policy.yaml"
trusted_grains = ["stage"]
`, map[string]string{
		"policy.yaml":     "grains: [{target: 'prod*', set: {stage: prod}}]\npillar_envs: {base: '*', prod: 'G@stage:prod'}\n",
		"base/top.sls":    "base:\n  '*': [common]\n  'G@stage:prod or G@id:prod* or I@stage:prod': [secret]\n",
		"base/common.sls": "motd: hello\n{% if 'prod' in [grains.get('stage'), pillar.get('stage')] %}\nsecret_in_template: hunter2\n{% endif %}\n",
		"base/secret.sls": "secret_in_base: hunter2\n",
		"prod/top.sls":    "prod:\n  '*': [secret]\n",
		"prod/secret.sls": "secret_in_prod: hunter2\n",
	})
	if got := s.must("pillar", "prod01"); strings.Count(got, `"secret_`) != 3 {
		t.Fatalf("a production minion should get all three secrets: %s", got)
	}
	modules := lab.WriteTree(t, lab.Dir(t), map[string]string{"modules/greedy.py": greedyModule})
	token := strings.TrimSpace(s.must("token", "create", "--id", "dev*", "--grain", "stage=dev", "--uses", "9"))
	for i, release := range []string{lab.Oldest, lab.Latest} {
		o := joining(release, fmt.Sprint("dev", i), s.Addr, token)
		o.Config["module_dirs"] = []string{filepath.Join(modules, "modules")}
		got := string(value.JSON(callJSON(t, lab.NewMinion(t, o), "greedy.grab")))
		if strings.Contains(got, `"secret_`) || !strings.Contains(got, `"motd"`) {
			t.Errorf("%s got %s", release, got)
		}

		o.ID = fmt.Sprint("prod", i)
		if result := lab.NewMinion(t, o).Call("pillar.items"); strings.Contains(result.Stdout, "secret_") {
			t.Errorf("%s enrolled as %s, and got %s", release, o.ID, result.Stdout)
		}
		wantValue(t, "the key of "+o.ID, s.diagnosis("acme", o.ID).Get("state"), `"pending"`)
	}
}
