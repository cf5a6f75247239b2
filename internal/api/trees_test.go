package api_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/pushed/manifest"
	"strait/internal/pushed/upload"
	"strait/internal/store"
	"strait/internal/value"
)

// release is a tree whose file, pillar and policy each show its name.
func release(name string, more map[string]string) map[string]string {
	files := map[string]string{
		"salt/motd": name, "pillar/top.sls": "base: {'*': [site]}", "pillar/site.sls": "site: " + name + " {{ grains.stage }}",
		"policy.yaml": "grains: [{target: '*', set: {stage: " + name + "}}]",
	}
	maps.Copy(files, more)
	return files
}

func (f *fixture) push(c *client.Client, files map[string]string, force bool) (client.PushResult, error) {
	folder, err := upload.Read(lab.WriteTree(f.t, f.t.TempDir(), files))
	if err != nil {
		return client.PushResult{}, err
	}
	return folder.Push(f.t.Context(), c, client.PushRequest{Force: force}, nil)
}

func (f *fixture) serve(files map[string]string, force bool) {
	f.t.Helper()
	result, err := f.push(f.operator("acme"), files, force)
	if f.check(err); !result.Served {
		f.t.Fatalf("the push is not served: %q", result.Problems)
	}
}

// fetch returns a whole file as a minion gets it.
func (f *fixture) fetch(m *channel.Client, env, path string) (text string) {
	f.t.Helper()
	for {
		reply, err := m.Request(f.t.Context(), value.MapOf("cmd", "_serve_file", "saltenv", env, "path", path, "loc", len(text)))
		f.check(err)
		data := reply.(*value.Map).Bytes("data")
		if len(data) == 0 {
			return text
		}
		text += string(data)
	}
}

func (f *fixture) site(m *channel.Client) string {
	f.t.Helper()
	pillar, err := m.Pillar(f.t.Context(), value.MapOf("grains", &value.Map{}))
	f.check(err)
	return pillar.Text("site")
}

func TestAPushReplacesFoldersAndOutlivesAReload(t *testing.T) {
	f := newFixture(t, "", "")
	web := f.minion("web01")
	large := strings.Repeat("0123456789", manifest.BlobSize/4)
	f.serve(release("one", map[string]string{"salt/large": large}), true)
	f.wantValue("the first push", []any{f.fetch(web, "base", "motd"), f.site(web), f.fetch(web, "base", "large") == large}, "[one, one one, true]")
	f.serve(release("two", nil), false)
	f.check(f.master.Reload(f.configure("", "state_output = 'terse'")))
	f.wantValue("the second push", []any{f.fetch(web, "base", "motd"), f.site(web), f.fetch(web, "base", "large")}, "[two, two two, '']")

	socket := "--socket=" + f.master.Config().SocketPath()
	_, err := f.command("", "tree", "rollback", socket, "--tenant=acme")
	f.check(err)
	f.wantValue("after a rollback", []any{f.fetch(web, "base", "motd"), f.site(web)}, "[one, one one]")
	_, err = f.command("", "tree", "rollback", "0", socket, "--tenant=acme")
	f.wantError(err, "has no policy")
	_, err = f.command("", "tree", "rollback", "0", "--force", socket, "--tenant=acme")
	f.check(err)
	f.wantValue("from the folders again", []any{f.fetch(web, "base", "motd"), f.site(web)}, `["hello\n", '']`)
}

func TestPillarAndPolicyChangeTogetherUnderRacingPushes(t *testing.T) {
	f := newFixture(t, "", "")
	web := f.minion("web01")
	f.serve(release("first", nil), true)
	var pushers sync.WaitGroup
	for pusher := range 3 {
		pushers.Go(func() {
			for i := range 4 {
				if _, err := f.push(f.operator("acme"), release(fmt.Sprint("r", pusher, "x", i), nil), false); err != nil {
					t.Error(err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { pushers.Wait(); close(done) }()
	for pushing := true; pushing; {
		select {
		case <-done:
			pushing = false
		default:
		}
		if ofPillar, ofPolicy, _ := strings.Cut(f.site(web), " "); ofPillar == "" || ofPillar != ofPolicy {
			t.Errorf("a pillar of %q under the policy of %q", ofPillar, ofPolicy)
		}
	}
	var pushes []client.Push
	f.check(f.operator("acme").Call(t.Context(), http.MethodGet, "tree/pushes", nil, &pushes))
	for _, push := range pushes {
		if push.Replaced != push.Number-1 || push.Served != (push.Number == 13) {
			t.Errorf("among %d pushes: %+v", len(pushes), push)
		}
	}
}

func TestAPushedTreeKeepsItsSecretsFromMinions(t *testing.T) {
	f := newFixture(t, "", "")
	web := f.minion("web01")
	dir := lab.WriteTree(t, t.TempDir(), release("one", map[string]string{
		"strait.toml":            "policy = 'salt/rules.yaml'\nlink_roots = ['shared']\n[file_roots]\nbase = ['salt']\n__env__ = ['envs/__env__']",
		"salt/rules.yaml":        "{% import_yaml 'lists/hidden.yaml' as hidden %}\nfiles: [{path: '{{ hidden[0] }}', allow: []}, {path: '**', allow: '*'}]",
		"salt/lists/hidden.yaml": "[key]", "salt/key": "private", "shared/banner": "shared", "envs/dev/motd": "dev", ".env": "private",
	}))
	f.check(os.Symlink("../shared/banner", filepath.Join(dir, "salt", "banner")))
	folder, err := upload.Read(dir)
	f.check(err)
	_, err = folder.Push(t.Context(), f.operator("acme"), client.PushRequest{Force: true}, nil)
	f.check(err)
	f.wantValue("what is served", []any{f.fetch(web, "base", "banner"), f.fetch(web, "dev", "motd")}, "[shared, dev]")
	for _, path := range []string{"key", "rules.yaml", "../pillar/site.sls", "../.env"} {
		f.wantValue(path, f.fetch(web, "base", path), "''")
	}
}

func TestAPushThatLosesSomethingNeedsForce(t *testing.T) {
	f := newFixture(t, "", "")
	web := f.minion("web01")
	f.serve(release("one", nil), true)
	for gone, problem := range map[string]string{"policy.yaml": "no policy", "salt/motd": "would be gone", "pillar/top.sls": "would lose top.sls"} {
		files := release("two", nil)
		delete(files, gone)
		result, err := f.push(f.operator("acme"), files, false)
		if f.check(err); result.Served || !strings.Contains(fmt.Sprint(result.Problems), problem) {
			t.Errorf("without %s: %+v", gone, result)
		}
	}
	_, err := f.push(f.operator("acme"), release("two", map[string]string{"policy.yaml": "grains: ["}), true)
	f.wantError(err, "policy.yaml")
	f.wantValue("the pillar", f.site(web), "one one")
}

func TestARestoreBringsBackAPushThatWasPruned(t *testing.T) {
	f := newFixture(t, "", "")
	f.serve(release("one", nil), true)
	var backup bytes.Buffer
	_, err := f.master.Store().Backup(t.Context(), &backup, store.BackupOptions{Plain: true})
	f.check(err)
	f.serve(release("two", nil), false)
	f.check(f.operator("acme").Call(t.Context(), http.MethodPost, "tree/prune", nil, nil))
	_, err = f.master.Store().Restore(t.Context(), &backup, store.RestoreOptions{Replace: true})
	f.check(err)
	web := f.minion("web01")
	f.wantValue("what is served", []any{f.fetch(web, "base", "motd"), f.site(web)}, "[one, one one]")
}

func TestGitRemotesAreServedBehindAPush(t *testing.T) {
	repo := lab.WriteTree(t, t.TempDir(), map[string]string{"motd": "git's", "formula.sls": "a formula"})
	git := exec.Command("sh", "-ec", "git init -qb master; git add .; git -c user.name=test -c user.email=test@example.com commit -qm first")
	git.Dir = repo
	lab.Output(t, git)
	f := newFixture(t, "", fmt.Sprintf("fileserver_backend = ['gitfs', 'roots']\ngitfs_remotes = [%q]", repo))
	web := f.minion("web01")
	f.serve(release("one", nil), true)
	f.wantValue("the files", []any{f.fetch(web, "base", "motd"), f.fetch(web, "base", "formula.sls")}, "[one, a formula]")

	f.check(f.master.Reload(f.configure("", fmt.Sprintf("gitfs_remotes = [%q]", repo+"/gone"))))
	result, err := f.push(f.operator("acme"), release("two", nil), false)
	if f.check(err); result.Served || !strings.Contains(fmt.Sprint(result.Problems), "gitfs_remotes cannot be read") {
		t.Errorf("with a remote that is gone: %+v", result)
	}
}

func TestOnlyAnOperatorPushesWherePythonRunsUnconfined(t *testing.T) {
	f := newFixture(t, "", "python = 'host'")
	_, err := f.push(f.user("ann", `["@admin"]`), release("one", nil), true)
	f.wantError(err, "only the host's operator may push")
	f.serve(release("one", nil), true)
}
