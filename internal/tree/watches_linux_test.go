//go:build e2e

package tree

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/lab"
)

// The test runs itself again in a user namespace that may have only a few watches.
func TestATreeBeyondTheLimitOfWatchesIsPolledAndLeavesThemToOthers(t *testing.T) {
	const watches, inside = 20, "STRAIT_TEST_FEW_WATCHES"
	if os.Getenv(inside) == "" {
		script := fmt.Sprintf(`echo %d >/proc/sys/user/max_inotify_watches && exec "$@"`, watches)
		cmd := exec.Command(lab.Program(t, "unshare", "util-linux"), "--map-root-user", "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		if result := lab.Run(t, cmd); result.Code != 0 {
			t.Fatal(result.Stdout, result.Stderr)
		}
		return
	}

	dir := write(t, t.TempDir(), map[string]string{"small/sub/": ""})
	for i := range 2 * watches {
		write(t, dir, map[string]string{fmt.Sprintf("large/%d/", i): ""})
	}
	core, logs := observer.New(zap.WarnLevel)
	large := Watch(map[string][]string{"base": {dir + "/large"}}, zap.New(core))
	defer large.Close()
	current(t, large)
	for _, name := range []string{"0/f", "39/f"} {
		write(t, dir+"/large", map[string]string{name: "polled"})
		await(t, large, "base", name, "polled")
	}
	if logs.Len() != 1 || logs.FilterMessageSnippet("max_user_watches").Len() != 1 {
		t.Errorf("the log has %v", logs.All())
	}

	small := watchDirs(t, dir, map[string][]string{"base": {"small"}})
	if current(t, small); !small.watches.covered {
		t.Fatal("a tree that is polled keeps another from being watched")
	}
	wantHeard(t, small, dir+"/small", "sub/f")
}
