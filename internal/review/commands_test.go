package review_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/cli"
	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"master": func() { daemon.Main(cli.Root(os.Args[0])) }})
}

// TestCommands tests the package through the commands that show its answers, as they are typed.
func TestCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: func(env *testscript.Env) error { env.Setenv("STRAIT_CONFIG", env.WorkDir+"/master.toml"); return nil },
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"serve": serve, "keep": keep, "join": join},
	})
}

// serve runs a master for the rest of the script.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	cfg, err := master.LoadConfig(ts.Getenv("STRAIT_CONFIG"))
	ts.Check(err)
	server, err := master.Open(context.Background(), cfg, zap.NewNop())
	ts.Check(err)
	ts.Defer(func() { ts.Check(server.Close()) })
	operators, err := server.OpenAPI()
	ts.Check(err)
	ts.Defer(func() { ts.Check(operators.Close()) })
	ts.Check(server.Listen())
}

// keep NAME puts the last command's stdout in a variable.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

var minionKey = sync.OnceValues(auth.GenerateKey)

// join TOKEN ID GRAINS signs an agent in, and prints its pillar.
func join(ts *testscript.TestScript, refused bool, args []string) {
	token, err := auth.ParseJoinToken(args[0])
	ts.Check(err)
	cfg := agent.Config{ID: args[1], Masters: []dial.Master{{Addr: token.Address, SNI: token.Name}}, Grains: &value.Map{}, AutosignGrains: []string{auth.JoinGrain}}
	ts.Check(cfg.Grains.UnmarshalJSON([]byte(args[2])))
	cfg.Grains.Set(auth.JoinGrain, args[0])
	cfg.Key, err = minionKey()
	ts.Check(err)
	cfg.Dial.Fingerprint, err = dial.ParseFingerprint(token.CAFingerprint)
	ts.Check(err)
	cfg.Masters[0].Addr = "127.0.0.1" + token.Address[strings.LastIndex(token.Address, ":"):]
	a, err := agent.New(cfg, zap.NewNop())
	ts.Check(err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	result, err := a.Call(ctx, "pillar.items", nil)
	if (err != nil) != refused {
		ts.Fatalf("signing in gave the error %v", err)
	}
	fmt.Fprintf(ts.Stdout(), "%s\n", value.JSON(result.Return))
}
