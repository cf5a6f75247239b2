package migrate

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/mine"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

func fourStates() map[string]string {
	return map[string]string{
		pki + "minions/web01": public(1) + "\n", pki + "minions_denied/web01": public(2),
		pki + "minions_pre/new01":      strings.ReplaceAll(public(1), "\n", "\r\n"),
		pki + "minions_rejected/old01": public(2), pki + "master_sign.pem": private(1),
	}
}

func (s *site) wantMasterKeys(tenant *tenant.Tenant, signer int) {
	s.Helper()
	key, err := tenant.Keyring.Master(s.Context())
	s.ok(err)
	signing, err := tenant.Setup().Signer.PublicKey(s.Context())
	s.ok(err)
	if key.PublicText() != public(0) || signer >= 0 && auth.PublicText(signing) != public(signer) {
		s.Error("the tenant does not have Salt's keys")
	}
}

func TestKeysAndCachesOfEachRelease(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"3005.1", "3007.17", "3008.6"} {
		t.Run(release, func(t *testing.T) {
			s := newSite(t, "", fourStates())
			s.ok(os.CopyFS(filepath.Join(s.root, "var/cache/salt/master"), os.DirFS(filepath.Join("testdata", release))))
			s.write(map[string]string{
				pki + "minions/torn": public(1)[:200], pki + "minions/old01": public(2), pki + "minions/.key_cache": "\x90",
				pki + "minions/db01": public(2), "var/cache/salt/master/minions/db01/data.p": "\xc1",
			})
			s.wantBlocked("damaged_keys")
			s.run("minions_rejected too", "data.p")
			tenant := s.open()
			s.wantMasterKeys(tenant, 1)
			s.wantKeys(tenant, "db01 accepted 2", "new01 pending 1", "old01 rejected 2", "web01 accepted 1", "web01 denied 2")

			grains, err := s.acquire(tenant).Trust.Claimed(t.Context(), "web01")
			if s.ok(err); grains.String() != "{'id': 'web01', 'os': 'Debian', 'roles': ['web']}" {
				t.Errorf("the grains are %v", grains)
			}
			mine, err := s.acquire(tenant).Mine.Get(t.Context(), mine.Query{Selector: fleet.Selector{Target: "roles:web", Kind: "grain"}, Fun: "address,guarded"})
			if s.ok(err); mine.String() != "{'address': {'web01': ['192.0.2.1']}, 'guarded': {'web01': 'for db only'}}" {
				t.Errorf("the mine is %v", mine)
			}
		})
	}
}

func TestALaterImportCarriesOnlySaltsChanges(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", fourStates())
	s.write(map[string]string{pki + "minions/stolen": public(1), pki + "minions/both": public(1), pki + "minions/gone": public(1)})
	s.run()
	tenant := s.open() // which stays open, as a running master does
	s.change(tenant, enrol.Delete, "stolen", store.Accepted)
	s.change(tenant, enrol.Delete, "web01", store.Denied)
	s.change(tenant, enrol.Reject, "both", store.Accepted)
	before, err := tenant.Rows().Minion(t.Context(), "web01")
	s.ok(err)

	s.ok(os.Rename(filepath.Join(s.root, pki, "minions_pre/new01"), filepath.Join(s.root, pki, "minions/new01")))
	s.ok(os.Remove(filepath.Join(s.root, pki, "minions/gone")))
	s.write(map[string]string{pki + "minions/both": public(2), pki + "minions/late": public(2)})
	s.run("key of both is not carried", "no longer has the key of gone")
	s.wantKeys(tenant, "both rejected 1", "gone accepted 1", "late accepted 2", "new01 accepted 1", "old01 rejected 2", "web01 accepted 1")
	if after, _ := tenant.Rows().Minion(t.Context(), "web01"); !slices.Equal(before.Salt, after.Salt) {
		t.Error("an unchanged minion got new AES keys")
	}
}

func TestATenantsOwnMasterKey(t *testing.T) {
	t.Parallel()
	for _, used := range []bool{false, true} {
		s := newSite(t, "", nil)
		s.configure("listen = [':4505', ':4506']\ndata_dir = 'data'\n[tenant.acme]\n")
		tenant := s.open()
		s.ok(tenant.Rows().Ensure(t.Context()))
		s.ok(tenant.Rows().Update(t.Context(), func(tx *store.Tx) error {
			s.ok(tx.PutSecret(keyring.MasterKey, []byte(private(2))))
			if s.ok(tx.PutMinion("web01", store.Accepted, public(1))); used {
				return tx.RecordVersion("web01", 3, 0)
			}
			return nil
		}))
		if used {
			s.wantRefusal("which its minions know")
			continue
		}
		s.run("replaces the one", "no store_key")
		s.wantMasterKeys(s.open(), -1)
	}
}

func TestWhereTheMasterKeyIs(t *testing.T) {
	t.Parallel()
	t.Run("behind 3008's link, in a copy of the folder", func(t *testing.T) {
		s := newSite(t, "", nil)
		dir := filepath.Join(s.root, pki)
		s.ok(os.Rename(dir+"/master.pem", dir+"/salt.example.com.pem"))
		s.ok(os.Symlink("/nowhere/salt.example.com.pem", dir+"/master.pem"))
		s.run()
		s.wantMasterKeys(s.open(), -1)
	})
	t.Run("in a copy of the folder that pki_dir does not name", func(t *testing.T) {
		s := newSite(t, "pki_dir: ROOT/elsewhere", nil)
		s.wantBlocked("master_key")
	})
	t.Run("nowhere, since Salt has never run", func(t *testing.T) {
		s := newSite(t, "", nil)
		s.ok(os.Remove(filepath.Join(s.root, pki, "master.pem")))
		s.run("has never run")
	})
	t.Run("under a passphrase", func(t *testing.T) {
		//nolint:staticcheck // it is what Salt writes
		block, err := x509.EncryptPEMBlock(rand.Reader, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(testKeys()[0]), []byte("open"), x509.PEMCipherAES256)
		s := newSite(t, "key_pass: sdb://ring/pass", map[string]string{pki + "master.pem": string(pem.EncodeToMemory(block))})
		s.ok(err)
		s.wantBlocked("master_key")
		s.KeyPass, s.Without = "open", nil
		s.run()
		s.wantMasterKeys(s.open(), -1)
	})
}

func TestAPrecomputedSignature(t *testing.T) {
	t.Parallel()
	site := func(signed string) *site {
		signature, _ := auth.Endorse(testKeys()[1], signed, 0)
		return newSite(t, "master_sign_pubkey: True\nmaster_use_pubkey_signature: True\nmaster_sign_key_name: shared",
			map[string]string{pki + "shared.pub": public(1), pki + "salt_master_pubkey_signature": signature + "\n"})
	}
	s := site(public(0))
	s.run()
	s.ok(os.RemoveAll(s.Salt))
	s.wantMasterKeys(s.open(), 1)

	s = site(public(0) + "\n")
	if said := reasons(s.wantBlocked("master_sign_pubkey").Blockers); !strings.Contains(said, "with a final newline") {
		t.Errorf("the import said %s", said)
	}
	s.Without = nil
	s.write(map[string]string{pki + "shared.pem": private(1)})
	s.run("will sign with")
	s.wantMasterKeys(s.open(), 1)
}

func TestExport(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", fourStates())
	s.run()
	tenant := s.open()
	export := func(o ExportOptions, warnings ...string) {
		t.Helper()
		report, err := Export(t.Context(), tenant, o)
		s.ok(err)
		s.wantWarnings(report, warnings...)
	}

	fresh := filepath.Join(t.TempDir(), "pki")
	export(ExportOptions{Dir: fresh})
	want := map[string]string{
		"master.pem": private(0), "master.pub": public(0), "master_sign.pem": private(1), "master_sign.pub": public(1),
		"minions/web01": public(1), "minions_denied/web01": public(2), "minions_pre/new01": public(1), "minions_rejected/old01": public(2),
	}
	if got := contents(t, fresh); !maps.Equal(got, want) {
		t.Errorf("the folder has %q", slices.Sorted(maps.Keys(got)))
	}
	s.wantMode(filepath.Join(fresh, "master.pem"), 0o600)

	s.change(tenant, enrol.Accept, "new01", store.Pending)
	lab.WriteTree(t, fresh, map[string]string{"minions/web01": public(2), "minions/stray": public(2)})
	before := contents(t, fresh)
	if _, err := Export(t.Context(), tenant, ExportOptions{Dir: fresh}); err == nil || !strings.Contains(err.Error(), "minions/web01") {
		t.Errorf("over another key: %v", err)
	}
	export(ExportOptions{Dir: fresh, Force: true, DryRun: true}, "is replaced", "from pending to accepted", "stays accepted")
	if !maps.Equal(before, contents(t, fresh)) {
		t.Error("a refused export, or a dry run, wrote something")
	}
	export(ExportOptions{Dir: fresh, Force: true, Prune: true}, "is replaced", "from pending to accepted", "stray is deleted")
	want["minions/new01"] = want["minions_pre/new01"]
	if delete(want, "minions_pre/new01"); !maps.Equal(contents(t, fresh), want) {
		t.Errorf("the folder has %q", slices.Sorted(maps.Keys(contents(t, fresh))))
	}

	export(ExportOptions{Dir: s.Salt}, "from pending to accepted")
	if got := contents(t, filepath.Join(s.root, pki)); got["minions/new01"] != public(1) || got["minions/web01"] != public(1)+"\n" {
		t.Errorf("Salt's own folder has %q", got)
	}
}

func TestDifferencesNameKeysOnly(t *testing.T) {
	t.Parallel()
	parse := func(text string) *value.Map {
		m := &value.Map{}
		if err := m.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return m
	}
	var got []string
	differences("", parse(`{"same": [{"a": 1, "b": 2}], "db": {"pass": "x", "tls": true, "ours": 1}, "list": [1, 2]}`),
		parse(`{"db": {"tls": 1, "pass": "y", "theirs": null}, "list": [2, 1], "same": [{"b": 2, "a": 1}]}`),
		func(key, what string) { got = append(got, key+" "+what) })
	want := []string{"db:tls differs", "db:pass differs", "db:theirs is only in Salt", "db:ours is only here", "list differs"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
