package master

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

func (r *rig) rotate(key string, overlap time.Duration) *keyring.Rotation {
	r.t.Helper()
	rotation, err := r.acme().PlanRotation(r.t.Context(), key, overlap)
	check(r.t, err)
	must(rotation.Do(r.t.Context(), "test"))
	return rotation
}

func (m *minion) isKnown() bool { return m.ask("_mine_flush") != signInAgain }

func TestRotatingTheCA(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web", 3)
	current := func() []byte { return must(r.acme().Keyring.CA(t.Context())).CertPEM() }
	passes := func(ca []byte, after time.Duration) bool {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost", Time: func() time.Time { return time.Now().Add(after) }}
		config.RootCAs.AppendCertsFromPEM(ca)
		return tls.Client(r.dial(), config).HandshakeContext(t.Context()) == nil
	}
	first := current()
	wantJSON(t, "who needs a hand", r.rotate("ca", time.Hour).Minions, `["web"]`)
	second := current()
	wantJSON(t, "the old and the new CA, during the overlap and after it",
		[]any{passes(first, 0), passes(second, 0), passes(first, 2*time.Hour), passes(second, 2*time.Hour)}, `[true,true,false,true]`)

	status := must(r.acme().Setup().KeyStatus(t.Context()))[0]
	if status.Name != "ca" || status.Overlap.IsZero() || status.Expires.Before(time.Now().AddDate(20, 0, 0)) {
		t.Errorf("the status is %+v", status)
	}
	if _, err := r.acme().PlanRotation(t.Context(), "ca", time.Hour); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("a second overlap: %v", err)
	}
	r.rotate("ca", 0)
	wantJSON(t, "the three CAs after --now", []any{passes(first, 0), passes(second, 0), passes(current(), 0)}, `[false,false,true]`)
}

func TestRotatingTheMasterAndSigningKeys(t *testing.T) {
	r := newRig(t, openTenant+"master_sign_pubkey = 'signed*'\n", nil)
	must(r.acme().Rows().EnsureSecret(t.Context(), keyring.SigningKey, func() ([]byte, error) { return auth.PrivateText(rsaKeys()[2]), nil }))
	plain, signed := r.signedIn("plain", 3), r.minion("signed", 3)
	signed.SigningKey = &rsaKeys()[2].PublicKey
	check(t, signed.signIn())
	stream, old := signed.subscribe(), signed.session.MasterKey

	stale := must(r.acme().PlanRotation(t.Context(), "master-key", 0))
	wantJSON(t, "who needs a hand", r.rotate("master-key", time.Hour).Minions, `["plain"]`)
	wantClosed(t, stream)
	if plain.isKnown() {
		t.Error("a minion went on without signing in")
	}
	signed.MasterKey = old
	if check(t, signed.signIn()); signed.session.MasterKey.Equal(old) {
		t.Error("the master key is the old one")
	}
	signed.pillar()
	if _, err := stale.Do(t.Context(), "test"); !refusal.Is(err, refusal.Invalid) {
		t.Errorf("a plan from before the rotation: %v", err)
	}

	wantJSON(t, "who needs the signing key", r.rotate("signing-key", time.Hour).Minions, `["signed"]`)
	if signed.signIn() == nil {
		t.Error("the old signing key still verifies")
	}
	signed.SigningKey = must(r.acme().Setup().Signer.PublicKey(t.Context()))
	check(t, signed.signIn())
}

func TestRotatingTheTenantSecret(t *testing.T) {
	r := newRig(t, openTenant+"publish_session = '87600h'\n", nil)
	m := r.signedIn("web", 3)
	member, clock := r.handle().Fleet.Roster.Lookup("web"), r.handle().Clock()
	clock.Now = clock.Now.Add(clock.Period + 2*secretDelay)
	next := member.Keys(clock).AES.Text()

	r.rotate("tenant-secret", time.Hour)
	if !m.isKnown() {
		t.Error("the minion's keys changed before its epoch ended")
	}
	if bytes.Equal(member.Keys(clock).AES.Text(), next) {
		t.Error("the next epoch's keys come from the old secret")
	}
	r.restart()
	if m = (&minion{Minion: m.Minion, rig: r, version: 3, dial: r.dial, session: m.session}); !m.isKnown() {
		t.Error("a restart cut the overlap short")
	}

	r.rotate("tenant-secret", 0)
	if m.frames = nil; m.isKnown() {
		t.Error("the old keys work after --now")
	}
	check(t, m.signIn())
	r.restart()
	if m.frames = nil; !m.isKnown() {
		t.Error("the running node had not taken the stored secret")
	}
}

func TestRotatingTheGrainKey(t *testing.T) {
	r := newRig(t, openTenant+"trusted_grains = ['roles']\n", nil)
	m := r.signedIn("web", 3)
	r.signedIn("other", 3)
	sign := func() string {
		return must(r.acme().Keyring.GrainSigner(t.Context(), "web")).Sign(value.MapOf("roles", "db"), time.Now().AddDate(1, 0, 0))
	}
	trusted := func(text string) any { return m.pillar(auth.SignedGrain, text).Map("trusted_grains").Get("roles") }
	first := sign()
	wantJSON(t, "before", trusted(first), `"db"`)

	wantJSON(t, "who needs a hand", r.rotate("grain-key", time.Hour).Minions, `["web"]`)
	wantJSON(t, "during the overlap", trusted(first), `"db"`)
	if grants := must(r.acme().Rows().Grants(t.Context(), "web")); time.Until(grants[0].Expires) > time.Hour {
		t.Errorf("the grant outlasts the overlap: %v", grants[0].Expires)
	}
	second := sign()
	r.rotate("grain-key", 0)
	wantJSON(t, "targets at once after --now", len(r.resolve("grain", "roles:db")), `0`)
	wantJSON(t, "each key's grain", []any{trusted(first), trusted(second), trusted(sign())}, `[null,null,"db"]`)
}

func TestRotatingTheStoreKey(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, first := r.signedIn("web", 3), strings.Repeat("k", 64)
	r.write("store.key", first)
	must(r.load("store_key = 'store.key'\n" + openTenant))
	r.restart()
	sealedUnder := func() string { return must(r.store.Sealing(t.Context())).KeyID }
	wantJSON(t, "the key of secrets that were plain", sealedUnder() == store.Key(first).ID(), `true`)

	must(must(r.PlanStoreKeyRotation(t.Context(), false)).Do(t.Context(), "test"))
	keys := must(store.ReadKeys(filepath.Join(r.dir, "store.key")))
	if len(keys) != 1 || keys[0].ID() != sealedUnder() || keys[0] == store.Key(first) {
		t.Errorf("the file has %d keys, and the database is under %s", len(keys), sealedUnder())
	}
	r.restart()
	if m.frames = nil; !m.isKnown() {
		t.Error("the tenant secret did not survive")
	}

	r.write("store.key", first)
	for settings, text := range map[string]string{"store_key = 'store.key'\n": "master.toml:3: the database's secrets", "": "name its file in store_key"} {
		if _, err := Inspect(t.Context(), must(r.load(settings+openTenant)), r.log); !strings.Contains(fmt.Sprint(err), text) {
			t.Errorf("the error is %v, want %q", err, text)
		}
	}
}

func TestKeysAreMetrics(t *testing.T) {
	r := newRig(t, openTenant, nil)
	must(r.acme().Keyring.CA(t.Context()))
	found := map[string][]string{}
	for _, family := range must(r.metrics.Gather()) {
		for _, metric := range family.GetMetric() {
			if strings.HasPrefix(family.GetName(), "strait_master_key_") {
				found[family.GetName()] = append(found[family.GetName()], metric.GetLabel()[0].GetValue())
			}
		}
	}
	wantJSON(t, "created", found["strait_master_key_created_timestamp_seconds"], `["ca","master-key"]`)
	wantJSON(t, "expiring", found["strait_master_key_expiry_timestamp_seconds"], `["ca"]`)
}

func TestARunningNodeFollowsARestore(t *testing.T) {
	r := newRig(t, openTenant, nil)
	web := r.signedIn("web", 3)
	var backup bytes.Buffer
	must(r.store.Backup(t.Context(), &backup, store.BackupOptions{Tenant: "acme"}))
	r.signedIn("since", 3)
	r.rotate("tenant-secret", 0)
	web.frames = nil
	check(t, web.signIn())
	stream, before := web.subscribe(), r.publish(time.Hour, "web")

	db := must(OpenStore(t.Context(), r.Config(), r.log))
	defer db.Close()
	must(db.Restore(t.Context(), &backup, store.RestoreOptions{Replace: true}))
	wantClosed(t, stream)
	wantJSON(t, "the minions", r.resolve("glob", "*"), `["web"]`)
	if web.frames = nil; web.isKnown() {
		t.Error("keys from before the restore still work")
	}
	check(t, web.signIn())
	stream = web.subscribe()
	if r.publish(time.Hour, "web"); stream.next().Int("serial") <= before.Serial {
		t.Error("the serial did not rise")
	}
}

func TestABadStoreIsRefusedUnquoted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "master.toml")
	for _, url := range []string{"host=db password=hunter2", "postgres://u:hunter2@" + lab.FreeAddr(t) + "/db"} {
		check(t, os.WriteFile(path, fmt.Appendf(nil, "data_dir = 'data'\nstore = %q\nstore_key = 'store.key'\n", url), 0o600))
		cfg, err := LoadConfig(path)
		if err == nil {
			_, err = OpenStore(t.Context(), cfg, nil)
		}
		if text := fmt.Sprint(err); !strings.Contains(text, "master.toml:2") || strings.Contains(text, "hunter2") {
			t.Errorf("the error is %s", text)
		}
	}
}
