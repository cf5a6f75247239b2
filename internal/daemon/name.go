package daemon

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// packaged starts the programs' names in a release. "go install" leaves it out.
const packaged = "strait-"

// prefix goes by the file itself, since the master may be called through a link named salt.
var prefix = sync.OnceValue(func() string {
	if path, _ := os.Executable(); strings.HasPrefix(filepath.Base(path), packaged) {
		return packaged
	}
	return ""
})

// Command returns a command line of any of the three programs, such as "master key -L", as it is typed where this one
// is installed. Help texts do not need it.
func Command(line string) string { return prefix() + line }

// In an example, a program is named where a shell expects a command. In prose, a command line is in quotes.
var (
	programInExample = regexp.MustCompile(`(?m)(^ *|[|&] |\$\()((?:edge|master|minion) )`)
	programInProse   = regexp.MustCompile(`(")((?:edge|master|minion) )`)
)

// renameInHelp gives the programs their installed names, in the help of cmd and all below it.
func renameInHelp(cmd *cobra.Command) {
	renamed := "${1}" + prefix() + "${2}"
	cmd.Example = programInExample.ReplaceAllString(cmd.Example, renamed)
	cmd.Short = programInProse.ReplaceAllString(cmd.Short, renamed)
	cmd.Long = programInProse.ReplaceAllString(cmd.Long, renamed)
	cmd.Flags().VisitAll(func(f *pflag.Flag) { f.Usage = programInProse.ReplaceAllString(f.Usage, renamed) })
	for _, sub := range cmd.Commands() {
		renameInHelp(sub)
	}
}
