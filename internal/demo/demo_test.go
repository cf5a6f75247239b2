package demo

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/master"
	"strait/internal/minion/agent"
	"strait/internal/value"
)

func TestKeepServesUntilStoppedAndLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- errors.Join(Run(ctx, Options{Out: out, Log: zap.NewNop(), Keep: true}), out.Close()) }()

	var text strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan() && !strings.HasPrefix(lines.Text(), "Edits"); {
		text.WriteString(lines.Text() + "\n")
	}
	config := regexp.MustCompile(`STRAIT_CONFIG=(\S+)`).FindStringSubmatch(text.String())
	if config == nil {
		t.Fatalf("%v, after:\n%s", <-done, &text)
	}
	cfg, err := master.LoadConfig(config[1])
	if err != nil {
		t.Fatal(err)
	}
	api, pillar := client.Local(cfg.SocketPath(), "acme"), &value.Map{}
	if err := api.Call(ctx, "GET", "pillar/db01", nil, pillar); err != nil || !pillar.Has("db_password") {
		t.Errorf("over the socket, db01's pillar is %v: %v", pillar, err)
	}
	api.Close()
	wantLogin(t, text.String())
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(config[1]); err == nil {
		t.Errorf("%s is still there", config[1])
	}
}

func TestASceneFailsIfItsRefusalDoesNotHappen(t *testing.T) {
	s := &stage{Options: Options{Out: io.Discard, Log: zap.NewNop()}, agents: map[string]agent.Config{}}
	s.ctx, s.stop = context.WithCancel(t.Context())
	defer s.close()
	if err := s.build(s.ctx); err != nil {
		t.Fatal(err)
	}
	if err := s.acme.Trust.Set(s.ctx, operator, "web01", value.MapOf("roles", []any{"db"})); err != nil {
		t.Fatal(err)
	}
	if s.forgedRole(s.ctx) == nil || s.hiddenFile(s.ctx) == nil {
		t.Error("a scene passed, though web01 has the role")
	}
}
