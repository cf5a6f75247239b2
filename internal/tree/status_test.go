package tree

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestTheStatusOfARemote(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "one"})
	first := repo.commit(map[string]string{"f": "two"})
	repo.branch("alpha", first)
	s, ca := repo.serveHTTPS("", "")
	o := gitOptions(t)
	open := func() *Git { return openRemotes(t, o, "gitfs_ca_certs = %q\ngitfs_remotes = [%q]", ca, s.URL) }
	g := open()
	must(t, g.Update(t.Context()))
	was := g.Status()[0]
	if got, want := fmt.Sprint(was.Commits), fmt.Sprintf("[{base %s} {alpha %[1]s}]", first); got != want || !was.Serving || was.Failing {
		t.Fatalf("got %+v, want %s", was, want)
	}
	must(t, g.Update(t.Context()))
	if now := g.Status()[0]; !now.Since.Equal(was.Since) || !now.Fetched.After(was.Fetched) {
		t.Errorf("a fetch that brought nothing: %+v after %+v", now, was)
	}

	g.Close()
	s.Close()
	g = open()
	_ = g.Update(t.Context())
	down := g.Status()[0]
	if !down.Failing || !down.Serving || down.Commits[0] != was.Commits[0] || !down.Since.Equal(was.Since) || !down.Fetched.IsZero() {
		t.Errorf("after a restart with the remote down: %+v", down)
	}
}

func TestAFailedFetchSaysWhatToDo(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "content"})
	s, ca := repo.serveHTTPS("deploy", "right")
	https := strings.TrimPrefix(s.URL, "https://")
	host, _ := newKey(t, "")
	client, clientFile := newKey(t, "")
	stranger, strangerFile := newKey(t, "")
	address := repo.serveSSH(host, client)
	ssh := func(key, hosts string) string {
		return fmt.Sprintf(`url = "ssh://git@%s/r", privkey = %q, known_hosts = %q`, address, key, hosts)
	}
	for remote, want := range map[string]string{
		fmt.Sprintf(`url = "https://deploy:wrong@%s", ca_certs = %q`, https, ca): "check the remote's user and password",
		fmt.Sprintf(`url = "https://deploy:right@%s"`, https):                    "certificate is not trusted",
		ssh(strangerFile, knownHostsFile(t, address, host)):                      "refused the remote's SSH key",
		ssh(clientFile, knownHostsFile(t, address, stranger)):                    "SSH host key",
	} {
		g := openRemotes(t, gitOptions(t), "gitfs_remotes = [{%s}]", remote)
		_ = g.Update(t.Context())
		if status := g.Status()[0]; status.Serving || !strings.Contains(SafeText(status.LastFault), want) {
			t.Errorf("%s: %q, want %q", remote, SafeText(status.LastFault), want)
		}
	}
}

func TestTheStatusOfFoldersKeepsTheLastFault(t *testing.T) {
	root := t.TempDir() + "/salt"
	s := Watch(map[string][]string{"base": {root}}, zap.NewNop())
	defer s.Close()
	_, _ = s.Current()
	if status := s.Status()[0]; status.Serving || !status.Failing || !status.Since.IsZero() {
		t.Errorf("a missing root: %+v", status)
	}
	must(t, os.Mkdir(root, 0o700))
	write(t, root, map[string]string{"f": "here"})
	await(t, s, "base", "f", "here")
	status := s.Status()[0]
	if !status.Serving || status.Failing || !strings.Contains(fmt.Sprint(status.LastFault), "does not exist") || time.Since(status.Since) > time.Hour {
		t.Errorf("a root that has come back: %+v", status)
	}
}
