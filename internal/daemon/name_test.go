package daemon

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// runPackaged runs a program as it is installed from a package.
func runPackaged(t *testing.T, args ...string) string {
	t.Helper()
	actual := prefix
	prefix = func() string { return packaged }
	defer func() { prefix = actual }()

	root, _ := Root("master", "Serve minions", "master demo")
	token := &cobra.Command{
		Use: "token", Short: `Print a token for "minion join"`, Long: "The master key stays.\n.profile is not read; see \"master pki\".",
		Example: "T=$(master token 'C:\\salt') && minion join $T\nmaster token -n master | minion join -",
		Run:     func(*cobra.Command, []string) {},
	}
	token.Flags().StringP("name", "n", "web", "a `NAME` from \"master user list\"")
	root.AddCommand(token)
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(args)
	Run(t.Context(), root)
	return out.String()
}

func TestPackagedProgramsUseTheirInstalledNames(t *testing.T) {
	for line, wants := range map[string][]string{
		"version":         {"strait-master devel"},
		"--help":          {`for "strait-minion join"`, "/etc/strait/master.toml", "\n  strait-master demo\n"},
		"token --nope":    {`strait-master: unknown flag: --nope; see "strait-master token --help"`},
		"completion bash": {"-F __start_strait-master strait-master\n"},
		"token --help": {
			"The master key stays.", `see "strait-master pki"`, `from "strait-master user list"`,
			"T=$(strait-master token 'C:\\salt') && strait-minion join $T\n  strait-master token -n master | strait-minion join -\n",
		},
		"man": {
			".SH NAME\nstrait\\-master \\- Serve minions\n", `.SS "strait\-master token"`, "\n\\&.profile", `\(aqC:\esalt\(aq`,
			".TP\n.B \\-n, \\-\\-name NAME\na NAME from \\(dqstrait\\-master user list\\(dq (default \\(dqweb\\(dq)\n",
		},
	} {
		got := runPackaged(t, strings.Fields(line)...)
		for _, want := range wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in:\n%.2000s", line, want, got)
			}
		}
	}
	if got := Command("master key"); got != "master key" {
		t.Errorf("under any other name: %q", got)
	}
}
