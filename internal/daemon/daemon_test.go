package daemon

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// run runs a program whose one command, "key list", calls do.
func run(t *testing.T, line string, do func(cmd *cobra.Command, config string) error) (stdout, stderr string, code int) {
	t.Helper()
	root, config := Root("prog", "Do things", "prog key list")
	key := &cobra.Command{Use: "key", Short: "Manage keys"}
	key.AddCommand(&cobra.Command{
		Use: "list", Short: "List keys", Example: "prog key list -c a.toml",
		RunE: func(cmd *cobra.Command, _ []string) error { return do(cmd, *config) },
	})
	root.AddCommand(key)
	var out, errs strings.Builder
	root.SetOut(&out)
	root.SetErr(&errs)
	root.SetArgs(append([]string{}, strings.Fields(line)...))
	code = Run(t.Context(), root)
	return out.String(), errs.String(), code
}

func TestErrorsGoToStderrAlone(t *testing.T) {
	for _, c := range []struct {
		line   string
		err    error
		stderr string
		code   int
	}{
		{"key list", nil, "", 0},
		{"key list", errors.New("one\n\x1b[2Jtwo"), "prog: one\n\\x1b[2Jtwo\n", 1},
		{"key list", ExitCode(11), "", 11},
		{"key list", errors.Join(errors.New("late"), ExitCode(3)), "prog: late\n", 3},
		{"kye", nil, `prog: unknown command "kye"; did you mean "key"?` + "\n", 64},
		{"key frobnicate", nil, `prog: unknown command "frobnicate"; see "prog key --help"` + "\n", 64},
		{"version 2", nil, `prog: usage: prog version [flags]; see "prog version --help"` + "\n", 64},
		{"key list --nope", nil, `prog: unknown flag: --nope; see "prog key list --help"` + "\n", 64},
		{"key list --log-format xml", nil, `prog: invalid argument "xml" for "--log-format" flag: choose from text, json; see "prog key list --help"` + "\n", 64},
	} {
		stdout, stderr, code := run(t, c.line, func(*cobra.Command, string) error { return c.err })
		if stdout != "" || stderr != c.stderr || code != c.code {
			t.Errorf("%s: got %q, %q, %d; want only %q, %d", c.line, stdout, stderr, code, c.stderr, c.code)
		}
	}
}

func TestHelpEndsInAnExample(t *testing.T) {
	for line, want := range map[string]string{
		"": "prog key list", "--help": "prog key list", "key": "prog key list -c a.toml", "help key list": "prog key list -c a.toml",
		"version -h": "prog version", "completion --help": "prog completion bash > prog.bash",
	} {
		if stdout, stderr, code := run(t, line, nil); !strings.HasSuffix(stdout, "Example:\n  "+want+"\n") || stderr != "" || code != 0 {
			t.Errorf("%q: got %q, %q, %d", line, stdout, stderr, code)
		}
	}
}

func TestVersionAndCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"version": "prog devel (go", "--version": "prog devel (go", "completion bash": "# bash completion",
		"__complete key list --log-level w": "debug\ninfo\nwarn\n",
	} {
		if stdout, _, code := run(t, line, nil); !strings.HasPrefix(stdout, want) || code != 0 {
			t.Errorf("%s: got %.80q, %d", line, stdout, code)
		}
	}
}

func TestConfigPath(t *testing.T) {
	for _, c := range [][3]string{{"", "", "/etc/strait/prog.toml"}, {"env.toml", "", "env.toml"}, {"env.toml", "--config a.toml", "a.toml"}} {
		t.Setenv("STRAIT_CONFIG", c[0])
		stdout, _, _ := run(t, "key list "+c[1], func(cmd *cobra.Command, config string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), config)
			return err
		})
		if stdout != c[2] {
			t.Errorf("%q: got %q", c, stdout)
		}
	}
}

func TestPeersTextStaysOnOneLine(t *testing.T) {
	const peer = "é\nINFO forged\r\x1b[2J\u009b\u2028"
	log := func(cmd *cobra.Command, _ string) error {
		Logger(cmd).Info("below the level")
		Logger(cmd).With(zap.String("id", peer)).Warn(peer, zap.Error(errors.New(peer)))
		return nil
	}
	_, text, _ := run(t, "key list --log-level WARNING", log)
	if strings.Count(text, `é\nINFO forged\r`) != 3 || strings.ContainsAny(strings.TrimSuffix(text, "\n"), "\n\r\x1b\u009b\u2028") {
		t.Errorf("the text log is %q", text)
	}
	_, text, _ = run(t, "key list --log-level warn --log-format json", log)
	var entry struct{ Msg, ID string }
	if err := json.Unmarshal([]byte(text), &entry); err != nil || entry.Msg != peer || entry.ID != peer {
		t.Errorf("the JSON log is %q: %v", text, err)
	}
}

func TestThrottle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		throttle := NewThrottle(zap.New(core))
		for range throttleBurst + 90 {
			throttle.Warn("flood", "refused")
		}
		throttle.Warn("rare", "refused")
		if got := logs.TakeAll(); len(got) != throttleBurst+1 || got[throttleBurst].ContextMap()["reason"] != "rare" {
			t.Fatalf("logged %v", got)
		}
		for _, want := range []any{int64(90), nil} {
			time.Sleep(throttleInterval)
			throttle.Warn("flood", "refused")
			if got := logs.TakeAll(); len(got) != 1 || got[0].ContextMap()["suppressed"] != want {
				t.Errorf("logged %v, want %v suppressed", got, want)
			}
		}
	})
}
