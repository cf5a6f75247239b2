package ops

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/refusal"
	"strait/internal/tree"
)

func TestARefusalTellsOnlyTheOperatorWhatAGitServerSaid(t *testing.T) {
	const words = "the-servers-words"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, words, http.StatusForbidden) }))
	defer server.Close()
	var cfg tree.GitConfig
	if _, err := config.Parse("c.toml", fmt.Appendf(nil, "gitfs_remotes = ['%s/states.git']", server.URL), &cfg); err != nil {
		t.Fatal(err)
	}
	git, err := cfg.Open(tree.GitOptions{Cache: t.TempDir(), Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer git.Close()
	err = refusal.New(refusal.Unavailable, "Python did not start: %w", git.Update(t.Context()))
	operator := new(Caller)
	operator.Kind = Operator
	for _, caller := range []*Caller{nil, operator} {
		told := new(Service).Explain(caller, "", err).Text
		if strings.Contains(told, words) != (caller != nil) || !strings.Contains(told, "/states.git") {
			t.Errorf("%+v is told %q", caller, told)
		}
	}
}
