package master

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/trust"
	"strait/internal/value"
)

const trustTenant = treesTenant + "trusted_grains = [\"roles\"]\npolicy = \"policy.yaml\"\n"

func trustRig(t *testing.T, settings string, more map[string]string) *rig {
	files := map[string]string{
		"policy.yaml":    "groups: {}\n",
		"pillar/top.sls": "base:\n  'G@roles:db': [db]\n",
		"pillar/db.sls":  "password: hunter2\n",
	}
	maps.Copy(files, more)
	return newRig(t, settings, files)
}

var dbRole = value.MapOf("roles", "db")

// hasRole asks for the pillar with the given grains, and checks that the pillar and a job's target agree.
func (m *minion) hasRole(grains ...any) bool {
	m.rig.t.Helper()
	pillar := m.pillar(grains...)
	targeted := must(m.rig.handle().Fleet.Matches(m.rig.t.Context(), must(m.rig.handle().Fleet.Compile(fleet.Selector{Target: "roles:db", Kind: "grain"})), m.ID))
	if pillar.Has("password") != targeted || pillar.Has("trusted_grains") != targeted {
		m.rig.t.Errorf("the pillar is %v, and the target says %v", pillar, targeted)
	}
	return targeted
}

func TestAFalseClaimChangesNothingAndRaisesOneEvent(t *testing.T) {
	r := trustRig(t, trustTenant, nil)
	m := r.signedIn("web01", 3)
	events := r.handle().Events.Listen(t.Context())
	for pid := range 3 {
		if m.hasRole("roles", []string{"db"}, "pid", pid) {
			t.Fatal("a claim gave the role")
		}
	}
	m.ask("_minion_event", "tag", "end")
	var tags []string
	for event, err := range events {
		check(t, err)
		if tags = append(tags, event.Tag); event.Tag == "end" {
			break
		}
	}
	wantJSON(t, "the events", tags, `["strait/trust/false_claim","end"]`)
	lab.Eventually(t, "the audit record", func() bool {
		return len(must(r.acme().Rows().Audit(t.Context(), store.AuditFilter{Action: "refused.false_claim", Subject: "web01", Limit: 9}))) == 1
	})
}

func TestAChangeOfTrustTakesEffectAndTellsTheMinion(t *testing.T) {
	r := trustRig(t, trustTenant, nil)
	m := r.signedIn("db01", 3)
	s := m.subscribe()
	m.pillar()
	for _, step := range []struct {
		name   string
		change func() error
		role   bool
	}{
		{"set", func() error { return r.handle().Trust.Set(t.Context(), "test", "db01", dbRole) }, true},
		{"unset", func() error { return r.handle().Trust.Unset(t.Context(), "test", "db01", []string{"roles"}) }, false},
		{"policy", func() error { r.write("policy.yaml", "grains: [{target: 'db*', set: {roles: db}}]\n"); return nil }, true},
	} {
		check(t, step.change())
		wantJSON(t, "the job after "+step.name, s.next().Get("fun"), `"saltutil.refresh_pillar"`)
		if m.hasRole() != step.role {
			t.Errorf("after %s, the role is %v", step.name, !step.role)
		}
	}
	if err := r.handle().Trust.Set(t.Context(), "test", "db01", value.MapOf("role", "db")); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("granting a key that is not trusted: %v", err)
	}
}

func TestTrustedCommand(t *testing.T) {
	r := trustRig(t, trustTenant+"trusted_command = \"./cmdb\"\ntrusted_command_ttl = \"1h\"\n", map[string]string{
		"cmdb": "#!/bin/sh\ncat \"$(dirname \"$0\")/$1.json\"\n", "db01.json": `{"roles": "db"}`, "web01.json": "{}",
	})
	db, web := r.signedIn("db01", 3), r.signedIn("web01", 3)
	if !db.hasRole() || web.hasRole("roles", "db") {
		t.Error("the wrong minion has the role")
	}
	if r.write("db01.json", "{}"); db.hasRole() {
		t.Error("a pillar rests on an old answer")
	}
}

func TestOnlySoManyTrustedCommandsRunAtOnce(t *testing.T) {
	r := trustRig(t, trustTenant+"trusted_command = \"./cmdb\"\ntrusted_command_timeout = \"1m\"\n", map[string]string{
		"cmdb": "#!/bin/sh\ntouch \"$1.started\"\nuntil [ -e go ]; do sleep 0.1; done\necho {}\n",
	})
	l := r.handle()
	ask := func(ctx context.Context, id string) error {
		_, err := l.Trust.Evaluate(ctx, id, nil)
		return err
	}
	started := func() int { return len(must(filepath.Glob(filepath.Join(r.dir, "*.started")))) }
	var running errgroup.Group
	for i := range trust.MaxCommands {
		running.Go(func() error { return ask(t.Context(), fmt.Sprint("web", i)) })
	}
	lab.Eventually(t, "all to start", func() bool { return started() == trust.MaxCommands })

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if err := ask(ctx, "db01"); !errors.Is(err, context.DeadlineExceeded) || started() != trust.MaxCommands {
		t.Errorf("one more gave %v, and %d have started", err, started())
	}
	r.write("go", "")
	check(t, running.Wait())
	check(t, ask(t.Context(), "db01"))
}

func TestSignedGrains(t *testing.T) {
	r := trustRig(t, trustTenant+"[tenant.globex]\ntrusted_grains = [\"roles\"]\n", nil)
	sign := func(owner string, ttl time.Duration) string {
		return must(acquire(must(r.registry.Tenant(owner))).Trust.Sign(t.Context(), "test", "db01", dbRole, ttl))
	}
	m, text := r.signedIn("db01", 3), sign("acme", time.Hour)
	if r.signedIn("web01", 3).hasRole(auth.SignedGrain, text) || m.hasRole(auth.SignedGrain, sign("globex", time.Hour)) ||
		m.hasRole(auth.SignedGrain, sign("acme", time.Nanosecond)) {
		t.Error("a copied, foreign or expired grain gave the role")
	}
	if !m.hasRole(auth.SignedGrain, []string{"junk", text}, "os", "Debian") {
		t.Fatal("a good one did not")
	}
	wantJSON(t, "the stored grains", must(r.handle().Trust.Claimed(t.Context(), "db01")), `{"os":"Debian"}`)

	check(t, r.handle().Trust.Revoke(t.Context(), "test", "db01"))
	wantJSON(t, "the targets after a revocation", r.resolve("grain", "roles:db"), `[]`)
	later := sign("acme", time.Hour)
	if m.hasRole(auth.SignedGrain, text) || !m.hasRole(auth.SignedGrain, later) {
		t.Error("a revocation voids the wrong grains")
	}
	r.changeKey(enrol.Delete, "db01", store.Accepted)
	if r.signedIn("db01", 3).hasRole(auth.SignedGrain, later) {
		t.Error("a signed grain outlived the key")
	}
}

type testCA struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newTestCA() testCA {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test CA"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	return testCA{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)))), key}
}

func (ca testCA) issue(id string, serial int64, life time.Duration) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	der := must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: id}, NotAfter: time.Now().Add(life),
		ExtraExtensions: []pkix.Extension{{
			Id: asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 34380, 1, 1, 13}, Value: must(asn1.MarshalWithParams("db", "utf8")),
		}},
	}, ca.cert, key.Public(), ca.key))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func (ca testCA) crl(revoked ...int64) string {
	list := &x509.RevocationList{Number: big.NewInt(1), NextUpdate: time.Now().Add(time.Hour)}
	for _, serial := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: big.NewInt(serial), RevocationTime: time.Now()})
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: must(x509.CreateRevocationList(rand.Reader, list, ca.cert, ca.key))}))
}

func (r *rig) presenting(id string, cert tls.Certificate) *minion {
	m := r.minion(id, 3)
	m.dial = func() net.Conn { return r.secure(r.dial(), "acme", "localhost", cert) }
	return m
}

// CVE-2024-38825.
func TestCertificates(t *testing.T) {
	ca := newTestCA()
	r := trustRig(t, "[tenant.acme]\npillar_roots = { base = [\"pillar\"] }\ntrusted_grains = [\"roles\"]\n"+
		"client_ca = \"ca.crt\"\nclient_crl = \"crl.pem\"\nautosign_certs = true\n", map[string]string{
		"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.cert.Raw})), "crl.pem": ca.crl(13),
	})
	good := ca.issue("db01", 1, time.Hour)
	withoutKey := tls.Certificate{Certificate: good.Certificate, PrivateKey: ca.key}
	if err := r.presenting("db01", withoutKey).signIn(); err == nil || len(r.keys("acme")) > 0 {
		t.Errorf("a certificate without its key: %v", err)
	}
	for id, cert := range map[string]tls.Certificate{
		"copied": good, "expired": ca.issue("expired", 2, -time.Minute), "revoked": ca.issue("revoked", 13, time.Hour),
		"foreign": newTestCA().issue("foreign", 3, time.Hour),
	} {
		m := r.presenting(id, cert)
		wantRefusal(t, m, auth.Pending)
		r.changeKey(enrol.Accept, id, store.Pending)
		if check(t, m.signIn()); m.hasRole() {
			t.Errorf("a %s certificate gave the role", id)
		}
	}

	m := r.presenting("db01", good)
	check(t, m.signIn())
	wantJSON(t, "the targets after a sign-in alone", r.resolve("grain", "roles:db"), `[]`)
	if !m.hasRole() {
		t.Fatal("a good certificate gave no role")
	}
	r.restart()
	wantJSON(t, "the targets after a restart", r.resolve("grain", "roles:db"), `["db01"]`)
	r.write("crl.pem", ca.crl(1, 13))
	lab.Eventually(t, "the revocation", func() bool { return len(r.resolve("grain", "roles:db")) == 0 })
}

func TestHiddenFilesAreAudited(t *testing.T) {
	r := trustRig(t, trustTenant, map[string]string{
		"policy.yaml": "files:\n  - {path: 'db/**', allow: 'G@roles:db'}\n", "salt/db/key": "k",
	})
	db, web := r.signedIn("db01", 2), r.signedIn("web01", 2)
	check(t, r.handle().Trust.Set(t.Context(), "test", "db01", dbRole))
	web.pillar("roles", "db")
	wantJSON(t, "the right minion's", db.ask("_serve_file", "saltenv", "base", "path", "db/key"), `{"data":"k","dest":"db/key"}`)
	wantJSON(t, "the wrong one's", web.ask("_serve_file", "saltenv", "base", "path", "db/key"), `{"data":"","dest":""}`)
	if minion := r.refused(refusal.HiddenFile)["minion"]; minion != "web01" {
		t.Errorf("the log blames %v", minion)
	}
}
