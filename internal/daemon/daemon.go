// Package daemon is what Strait's three programs share: the root command, exit statuses, logs and signals.
//
//	root, configPath := daemon.Root("edge", "Route TLS streams by name", "edge serve --config edge.toml")
//	root.AddCommand(serveCommand(configPath))
//	daemon.Main(root)
//
// It does not fork, write pid files or rotate logs: that is the service manager's work.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"strait/internal/redact"
)

// release is set by the linker in packaged builds.
var release string

// Version returns the release of this program, or else what the Go tool recorded when it built it.
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// Root returns a program's top command, with version, completion and the flags that every command takes. configPath
// holds --config, or else $STRAIT_CONFIG, or else /etc/strait/NAME.toml; [DefaultConfig] changes that last choice.
func Root(name, short, example string) (root *cobra.Command, configPath *string) {
	version := fmt.Sprintf("%s (%s, %s/%s)", Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	root = &cobra.Command{
		Use: Command(name), Short: short, Example: example,
		SilenceErrors: true, SilenceUsage: true,
	}
	VersionFlag(root, "v", version)
	root.SetUsageFunc(usage)
	root.SetFlagErrorFunc(misuse)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Example: name + " version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), root.Name(), version) },
	}, manCommand(name))

	flags := root.PersistentFlags()
	configPath = flags.StringP("config", "c", "", "the configuration `FILE`; also $STRAIT_CONFIG")
	DefaultConfig(root, "/etc/strait/"+name+".toml")
	addLogFlags(root)
	return root, configPath
}

// errAnswered ends the reading of flags at one that has done all that was asked.
var errAnswered = errors.New("answered")

// VersionFlag adds --version to a command of [Root]'s. Cobra's own needs text/template to print it this way, and that
// keeps the linker from dropping any method of any package.
func VersionFlag(cmd *cobra.Command, shorthand, version string) {
	cmd.Flags().BoolFuncP("version", shorthand, "print the version", func(string) error {
		fmt.Fprintln(cmd.OutOrStdout(), cmd.Root().Name(), version)
		return errAnswered
	})
}

// DefaultConfig sets the file that is read when neither --config nor $STRAIT_CONFIG names one.
func DefaultConfig(root *cobra.Command, path string) {
	flag := root.PersistentFlags().Lookup("config")
	flag.DefValue = path
	_ = flag.Value.Set(cmp.Or(os.Getenv("STRAIT_CONFIG"), path)) // any text is a valid string
}

// An ExitCode is an error that sets the exit status and prints nothing. Joined with another error, or wrapped in a
// message, it sets the status of that one.
type ExitCode int

func (c ExitCode) Error() string { return "" }

// Main runs root and exits. The first SIGTERM or SIGINT cancels the command's context, and a second ends the program.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, root))
}

// Run runs root, prints its error and returns the exit status: 0, an [ExitCode] such as [ExitUsage], or 1.
func Run(ctx context.Context, root *cobra.Command) int {
	renameInHelp(root)
	addCompletion(root)
	refuseUnknownCommands(root)
	explainArguments(root)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if text := strings.TrimSpace(err.Error()); text != "" {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), escape(redact.Text(text), "\n\t"))
	}
	if code, ok := errors.AsType[ExitCode](err); ok {
		return int(code)
	}
	return 1
}

// escape spells out every character that a terminal would not show as itself, but for those in keep.
func escape(text, keep string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) || strings.ContainsRune(keep, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
