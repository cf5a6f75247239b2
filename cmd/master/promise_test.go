package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/cli"
	"strait/internal/daemon"
	"strait/internal/lab"
	"strait/internal/lab/promise"
	"strait/internal/master"
)

func TestPromises(t *testing.T) {
	promise.Keep(t, promise.Commands(cli.Root("master")), promise.Keys[master.Config](),
		offered(t, "gitfs_remotes", `[{url = "https://127.0.0.1/a.git", zzzzzzzz = 1}]`),
		offered(t, "ext_pillar", `[{zzzzzzzz = 1}]`),
		offered(t, "ext_pillar.file_tree", `[{file_tree = {zzzzzzzz = 1}}]`),
		offered(t, "ext_pillar.nodegroups", `[{nodegroups = {zzzzzzzz = 1}}]`))
}

var choices = regexp.MustCompile(`(?:one of|a remote has) ([\w, ]+)`)

// offered describes a table that no struct does, by the keys that check offers in place of an unknown one.
func offered(t *testing.T, table, setting string) (lines []string) {
	key, _, _ := strings.Cut(table, ".")
	dir := lab.WriteTree(t, t.TempDir(), map[string]string{"master.toml": "data_dir = 'data'\ntenant.a." + key + " = " + setting})
	var out strings.Builder
	root := cli.Root("master")
	root.SetArgs([]string{"check", "--config", filepath.Join(dir, "master.toml")})
	root.SetErr(&out)
	daemon.Run(t.Context(), root)
	found := choices.FindStringSubmatch(out.String())
	if found == nil {
		t.Fatalf("%s: no keys are offered in: %s", table, &out)
	}
	for name := range strings.SplitSeq(found[1], ", ") {
		lines = append(lines, "key tenant.*."+table+"."+name)
	}
	return lines
}
