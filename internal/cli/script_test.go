package cli_test

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"

	"strait/auth"
	"strait/internal/cli"
	"strait/internal/daemon"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/store"
	"strait/internal/value"
)

func TestMain(m *testing.M) {
	program := func() { daemon.Main(cli.Root(os.Args[0])) }
	testscript.Main(m, map[string]func(){"master": program, "salt": program, "salt-cp": program, "salt-key": program, "salt-run": program})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: func(env *testscript.Env) error { env.Setenv("STRAIT_CONFIG", env.WorkDir+"/master.toml"); return nil },
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"serve": serve, "keep": keep, "exits": exits, "utf16": utf16},
	})
}

var minionKey = sync.OnceValues(auth.GenerateKey)

// serve ID[=STATE]... runs a master, with a minion for each bare id and only a key for the others. $URL is its API.
func serve(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithCancel(context.Background())
	cfg, err := master.LoadConfig(ts.Getenv("STRAIT_CONFIG"))
	ts.Check(err)
	server, err := master.Open(ctx, cfg, zap.NewNop())
	ts.Check(err)
	ts.Defer(func() { ts.Check(server.Close()) })
	operators, err := server.OpenAPI()
	ts.Check(err)
	ts.Defer(func() { ts.Check(operators.Close()) })
	ts.Check(server.Listen())
	ts.Check(operators.Listen())
	if addr := operators.Addr(); addr != nil {
		ts.Setenv("URL", "https://"+addr.String())
	}
	var running sync.WaitGroup
	ts.Defer(func() { cancel(); running.Wait() })

	key, err := minionKey()
	ts.Check(err)
	for _, arg := range args {
		id, state, keyOnly := strings.Cut(arg, "=")
		ts.Check(server.Store().Tenant("acme").Update(ctx, func(tx *store.Tx) error {
			if state == string(store.Denied) {
				return tx.PutDeniedKey(id, auth.PublicText(&key.PublicKey))
			}
			return tx.PutMinion(id, cmp.Or(store.KeyState(state), store.Accepted), auth.PublicText(&key.PublicKey))
		}))
		if keyOnly {
			continue
		}
		connected := make(chan struct{})
		a, err := agent.New(agent.Config{
			ID: id, Masters: []dial.Master{{Addr: server.Registry().Addr("").String()}}, Dial: dial.Config{Plain: true}, Key: key,
			Grains: value.MapOf("role", id[:2]), Connected: sync.OnceFunc(func() { close(connected) }),
		}, zap.NewNop())
		ts.Check(err)
		running.Go(func() { _ = a.Serve(ctx) })
		select {
		case <-connected:
		case <-time.After(lab.Timeout):
			ts.Fatalf("%s did not connect", id)
		}
	}
}

// keep NAME puts the last word of the last command's stdout in a variable.
func keep(ts *testscript.TestScript, _ bool, args []string) {
	words := strings.Fields(ts.ReadFile("stdout"))
	ts.Setenv(args[0], words[len(words)-1])
}

// exits STATUS COMMAND... runs a command that must fail in just that way.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec(args[1], args[2:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// utf16 FILE saves a file again as Windows PowerShell would.
func utf16(ts *testscript.TestScript, _ bool, args []string) {
	text := strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(text))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), saved, 0o600))
}
