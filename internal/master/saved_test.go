package master_test

import (
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/store"
)

func TestStoreKeyAndSignatureAsPeopleSaveThem(t *testing.T) {
	dir := t.TempDir()
	open := func(settings string) *master.Server {
		cfg, err := master.ParseConfig(filepath.Join(dir, "master.toml"), "data_dir = 'data'\nstore_key = 'store.key'\n[tenant.a]\n"+settings)
		if err != nil {
			t.Fatal(err)
		}
		server, err := master.Open(t.Context(), cfg, zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		return server
	}
	key := strings.Repeat("0123456789abcdef", 4)
	lab.WriteTree(t, dir, map[string]string{"store.key": key + "\n"})
	server := open("")
	own, err := server.Registry().Tenants()[0].Keyring.Master(t.Context())
	if err != nil || server.Close() != nil {
		t.Fatal(err)
	}
	private, public := lab.KeyPair(t)
	signer, _ := auth.ParsePrivateKey([]byte(private))
	signature, _ := auth.Endorse(signer, own.PublicText(), 0)

	for form, pem := range lab.SavedPEM(public) {
		t.Log(form)
		lab.WriteTree(t, dir, map[string]string{
			"store.key": lab.SavedPEM(key + "\n")[form], "sign.pub": pem, "signature": lab.SavedPEM(signature + "\n")[form],
		})
		if keys, err := store.ReadKeys(filepath.Join(dir, "store.key")); err != nil || len(keys) != 1 || keys[0] != store.Key(key) {
			t.Errorf("the store key is not read: %v", err)
		}
		// Open checks the signature against the master's key.
		if err := open("master_sign_key = 'sign.pub'\nmaster_pubkey_signature = 'signature'").Close(); err != nil {
			t.Error(err)
		}
	}
}
