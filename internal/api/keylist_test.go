package api_test

import (
	"strings"
	"testing"

	"strait/internal/cli"
)

func TestAListOfKeysMayHaveSpacesAndNamesWhatItLacks(t *testing.T) {
	f := newFixture(t, "", "")
	for _, id := range []string{"web1", "web2", "web3"} {
		f.minion(id)
	}
	var stdout, stderr strings.Builder
	root := cli.Root("master")
	root.SetArgs([]string{"key", "-y", "-d", "web1, web2 ,wbe3", "--tenant", "acme", "--socket", f.master.Config().SocketPath()})
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	f.check(root.ExecuteContext(t.Context()))
	if want := "Key for minion web1 deleted.\nKey for minion web2 deleted.\n"; !strings.HasSuffix(stdout.String(), want) {
		t.Errorf("it prints %q", &stdout)
	}
	if want := "warning: \"wbe3\" has no key to delete\n"; stderr.String() != want {
		t.Errorf("it warns %q", &stderr)
	}
}
