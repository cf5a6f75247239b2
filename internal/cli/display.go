package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/outputter"
)

// saltAliases are the other names that Salt has for its flags.
var saltAliases = map[string]string{
	"output": "out", "output-indent": "out-indent", "output-file": "out-file", "output-file-append": "out-file-append",
	"no-colour": "no-color", "force-colour": "force-color", "state_output": "state-output", "state_verbose": "state-verbose",
	"batch-size": "batch", "documentation": "doc", "auth": "eauth", "external-auth": "eauth", "config-dir": "config",
}

func saltFlagName(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(cmp.Or(saltAliases[name], name))
}

// A display has Salt's output flags, and prints by them.
type display struct {
	name, file          string
	indent              int
	appendToFile        bool
	noColor, forceColor bool
	stateVerbose        string
	options             outputter.Options

	stdout, stderr io.Writer
	results        io.Writer // stdout, or the file
	// applyDefaults fills in the tenant's choices where there is no flag. It asks the master once, for the first state run.
	applyDefaults func()
}

// addFlags also adds those of Salt's flags that mean nothing here, but that scripts give.
func (d *display) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SetNormalizeFunc(saltFlagName)
	daemon.VersionFlag(cmd, "", daemon.Version())
	flags.StringVar(&d.name, "out", "", "the outputter's `NAME`: "+strings.Join(outputter.Names(), ", "))
	flags.IntVar(&d.indent, "out-indent", 0, "indent JSON and YAML by `N` spaces; one line, if negative")
	flags.StringVar(&d.file, "out-file", "", "write the results to this `FILE`")
	flags.BoolVar(&d.appendToFile, "out-file-append", false, "add to --out-file, rather than replace it")
	flags.BoolVar(&d.noColor, "no-color", false, "use no colour, even on a terminal")
	flags.BoolVar(&d.forceColor, "force-color", false, "use colour, even in a pipe")
	flags.StringVar(&d.options.StateOutput, "state-output", "", "show states in this `STYLE`: full, terse, mixed, changes or filter")
	flags.StringVar(&d.stateVerbose, "state-verbose", "", "give `False` to leave out the states that changed nothing")
	ignore(flags, "log-file", "log-file-level")
	if flags.ShorthandLookup("l") == nil {
		flags.StringP("salt-log-level", "l", "", "")
		flags.Lookup("salt-log-level").Hidden = true
	}
}

func ignore(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.String(name, "", "")
		flags.Lookup(name).Hidden = true
	}
}

// with checks the flags, and runs work while the output is open.
func (d *display) with(cmd *cobra.Command, api *client.Client, work func() error) error {
	d.stdout, d.stderr, d.results = cmd.OutOrStdout(), cmd.ErrOrStderr(), cmd.OutOrStdout()
	if d.name == "text" {
		d.name = "txt"
	}
	if d.name != "" && !slices.Contains(outputter.Names(), d.name) {
		fmt.Fprintf(d.stderr, "warning: there is no outputter %q, so this is nested\n", d.name)
	}
	if style := strings.ToLower(d.options.StateOutput); style != "" && !slices.Contains(outputter.StateOutputs, style) {
		return misuse("--state-output is one of %s, not %q", strings.Join(outputter.StateOutputs, ", "), style)
	}
	verbose, err := strconv.ParseBool(cmp.Or(d.stateVerbose, "true"))
	if err != nil {
		return misuse("--state-verbose is True or False, not %q", d.stateVerbose)
	}
	d.options.StateOutput, d.options.HideClean = strings.ToLower(d.options.StateOutput), !verbose
	d.applyDefaults = sync.OnceFunc(func() { d.fetchDefaults(cmd.Context(), api) })
	d.options.Color = d.forceColor || !d.noColor && d.file == "" && os.Getenv("NO_COLOR") == "" && isTerminal(d.stdout)
	if cmd.Flags().Changed("out-indent") {
		d.options.Indent = &d.indent
	}
	if d.file == "" {
		return work()
	}
	mode := os.O_TRUNC
	if d.appendToFile {
		mode = os.O_APPEND
	}
	file, err := os.OpenFile(d.file, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	d.results = file
	return errors.Join(work(), file.Close())
}

// fetchDefaults only warns of a failure, since the results matter more than their style.
func (d *display) fetchDefaults(ctx context.Context, api *client.Client) {
	var defaults client.OutputDefaults
	if err := api.Call(ctx, "GET", "output", nil, &defaults); err != nil {
		fmt.Fprintln(d.stderr, "warning: cannot read the tenant's state_output:", outputter.Safe(err.Error()))
		return
	}
	d.options.StateOutput = cmp.Or(d.options.StateOutput, defaults.StateOutput)
	if d.stateVerbose == "" {
		d.options.HideClean = !defaults.StateVerbose
	}
}

// show prints data with the outputter that was asked for, or else the one suggested. As in Salt, asking for highstate
// only leaves the choice to the suggestion.
func (d *display) show(data any, suggested string, failed bool) error {
	name := d.name
	if name == "" || name == "highstate" {
		name = suggested
	}
	if name == "highstate" {
		d.applyDefaults()
	}
	options := d.options
	options.Failed = failed
	return outputter.Write(d.results, name, data, options)
}

// say prints a line of Salt's own, which may hold a minion's text.
func (d *display) say(format string, a ...any) {
	fmt.Fprintln(d.stdout, outputter.Safe(fmt.Sprintf(format, a...)))
}

// exit prints Salt's last words, and returns its exit status.
func (d *display) exit(code int, words string) error {
	fmt.Fprintln(d.stderr, outputter.Safe(words))
	return daemon.ExitCode(code)
}

func misuse(format string, a ...any) error {
	return fmt.Errorf("%s%w", fmt.Sprintf(format, a...), daemon.ExitUsage)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
