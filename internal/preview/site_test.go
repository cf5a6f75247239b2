package preview_test

import (
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/pushed/upload"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

type files = map[string]string

// gone is the content of a file that an edit deletes.
const gone = "(gone)"

// A site is a master with one tenant, which has only what is pushed.
type site struct {
	*testing.T
	server *master.Server
	api    *client.Client
	served files
}

// newSite takes lines for the top of the configuration, and for the tenant's table.
func newSite(t *testing.T, host, tenant string) *site {
	t.Parallel()
	dir := lab.WriteTree(t, t.TempDir(), files{"master.toml": "listen = ['127.0.0.1:0']\ndata_dir = 'data'\n" + host +
		"\n[tenant.acme]\ndefault = true\n" + tenant})
	s := &site{T: t}
	cfg, err := master.LoadConfig(filepath.Join(dir, "master.toml"))
	s.must(err)
	s.server, err = master.Open(t.Context(), cfg, zap.NewNop())
	s.must(err)
	t.Cleanup(func() { s.must(s.server.Close()) })
	api, err := s.server.OpenAPI()
	s.must(err)
	t.Cleanup(func() { s.must(api.Close()) })
	s.api = client.Local(cfg.SocketPath(), "acme")
	t.Cleanup(s.api.Close)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) rows() *store.Tenant { return s.server.Store().Tenant("acme") }

// enrol accepts minions that have claimed these grains, or none.
func (s *site) enrol(grains *value.Map, ids ...string) {
	key, err := minionKey()
	s.must(err)
	s.must(s.rows().Ensure(s.Context()))
	s.must(s.rows().Update(s.Context(), func(tx *store.Tx) error {
		for _, id := range ids {
			if err := tx.PutMinion(id, store.Accepted, auth.PublicText(&key.PublicKey)); err != nil || grains == nil {
				return err
			}
			claimed := grains.Copy()
			claimed.Set("id", id)
			if err := tx.PutGrains(store.Grains{Minion: id, Claimed: wire.Marshal(claimed)}); err != nil {
				return err
			}
		}
		return nil
	}))
}

// push sends the served tree with some edits.
func (s *site) push(request client.PushRequest, edits files) client.PushResult {
	s.Helper()
	all := files{}
	maps.Copy(all, s.served)
	maps.Copy(all, edits)
	maps.DeleteFunc(all, func(_, text string) bool { return text == gone })
	folder, err := upload.Read(lab.WriteTree(s, s.TempDir(), all))
	s.must(err)
	result, err := folder.Push(s.Context(), s.api, request, func(int64, int64) {})
	s.must(err)
	if result.Served {
		s.served = all
	}
	return result
}

func (s *site) serve(edits files) {
	s.Helper()
	if result := s.push(client.PushRequest{}, edits); !result.Served {
		s.Fatalf("refused: %q", result.Problems)
	}
}

// wantPreview compares a dry run with a summary of it, which has a line for each of its parts.
func (s *site) wantPreview(edits files, want ...string) {
	s.Helper()
	if got := summarise(s.push(client.PushRequest{DryRun: true}, edits).Preview); got != strings.Join(want, "\n") {
		s.Errorf("for %q, got\n%s\nwant\n%s", edits, got, strings.Join(want, "\n"))
	}
}

func summarise(p *client.Preview) string {
	lines := []string{p.Outcome}
	for i, findings := range [][]client.TreeFinding{p.Failures, p.Warnings, p.Unknown} {
		for _, f := range findings {
			lines = append(lines, fmt.Sprintf("%s %v %s %s: %s", []string{"fails", "warning", "unknown"}[i], f.Minions, f.Area, f.Place, f.Text))
		}
	}
	for _, change := range p.Changes {
		line := fmt.Sprint(change.Minions)
		for i, items := range []client.TreeItems{change.Gains, change.Loses, change.Changes} {
			for j, names := range [][]string{items.States, items.Pillar, items.Files} {
				for _, name := range names {
					line += " " + "+-~"[i:i+1] + []string{"state ", "pillar ", ""}[j] + name
				}
			}
		}
		lines = append(lines, line)
	}
	if len(p.OtherFiles) > 0 {
		lines = append(lines, "other "+strings.Join(p.OtherFiles, " "))
	}
	return strings.Join(lines, "\n")
}
