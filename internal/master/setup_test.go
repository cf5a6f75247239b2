package master

import (
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/lab"
	straittls "strait/tls"
)

func TestNoFileRootMayHoldAPrivateKey(t *testing.T) {
	const owner = "\n[tenant.acme]\nfile_roots.base = ['salt']\n"
	for settings, text := range map[string]string{
		"store_key = 'DIR/key'" + owner:                    strings.Repeat("k", 32),
		"[api]\ncert = 'DIR/key'\nkey = 'DIR/key'" + owner: string(must(straittls.NewCA("api"))),
		owner + "master_sign_key = 'DIR/key'":              string(auth.PrivateText(rsaKeys()[0])),
	} {
		for folder, refused := range map[string]bool{"salt": true, "salt-keys": false} {
			dir := lab.WriteTree(t, t.TempDir(), map[string]string{folder + "/key": text})
			cfg := must(ParseConfig(filepath.Join(dir, "master.toml"), "data_dir = 'data'\n"+strings.ReplaceAll(settings, "DIR", folder)))
			s, err := Open(t.Context(), cfg, zap.NewNop())
			if err == nil {
				check(t, s.Close())
			}
			if refused {
				wantFailure(t, err, "whose keys every minion could then fetch")
			} else if err != nil {
				t.Errorf("beside the root: %v", err)
			}
		}
	}
}
