package daemon

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// ExitUsage is the status for a command line that is wrong. It is EX_USAGE, as in Salt, where 2 means that no minion matched.
const ExitUsage = ExitCode(64)

// usage writes the part of the help below the description. Unlike cobra's, it ends in the example.
func usage(cmd *cobra.Command) error {
	var sections []string
	add := func(title, body string) {
		if body = strings.TrimRight(body, " \n"); body != "" {
			sections = append(sections, title+":\n"+body+"\n")
		}
	}
	var commands strings.Builder
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			fmt.Fprintf(&commands, "  %-*s %s\n", sub.NamePadding(), sub.Name(), sub.Short)
		}
	}
	if commands.Len() > 0 {
		add("Usage", "  "+cmd.CommandPath()+" COMMAND [flags]")
	} else {
		add("Usage", "  "+cmd.UseLine())
	}
	add("Commands", commands.String())
	add("Flags", cmd.LocalFlags().FlagUsages())
	add("Global flags", cmd.InheritedFlags().FlagUsages())
	add("Example", example(cmd))
	_, err := fmt.Fprint(cmd.OutOrStderr(), strings.Join(sections, "\n"))
	return err
}

// example returns the command's example, indented, or else the first that one of its subcommands has.
func example(cmd *cobra.Command) string {
	if text := strings.Trim(cmd.Example, "\n"); strings.HasPrefix(text, " ") {
		return text
	} else if text != "" {
		return "  " + strings.ReplaceAll(text, "\n", "\n  ")
	}
	for _, sub := range cmd.Commands() {
		if text := example(sub); text != "" {
			return text
		}
	}
	return ""
}

func misuse(cmd *cobra.Command, err error) error {
	if errors.Is(err, errAnswered) {
		return nil
	}
	return fmt.Errorf("%w; see %q%w", err, cmd.CommandPath()+" --help", ExitUsage)
}

// refuseUnknownCommands makes a mistyped subcommand an error at every level. Below the top, cobra would print the help
// and succeed, which a script would not notice.
func refuseUnknownCommands(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		refuseUnknownCommands(sub)
	}
	if cmd.Runnable() || !cmd.HasSubCommands() {
		return
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q; did you mean %q?%w", args[0], near[0], ExitUsage)
		}
		return misuse(cmd, fmt.Errorf("unknown command %q", args[0]))
	}
}

// explainArguments makes a wrong number of arguments a misuse that shows the right ones. Cobra would only count them.
func explainArguments(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		explainArguments(sub)
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err != nil && !errors.Is(err, ExitUsage) {
				return misuse(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
			}
			return err
		}
	}
}

// addCompletion adds cobra's completion command now, so that it can be given examples.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() != "completion" {
			continue
		}
		cmd.Short = "Print a completion script for a shell"
		for _, shell := range cmd.Commands() {
			shell.Example = fmt.Sprintf("%s > %s.%s", shell.CommandPath(), root.Name(), shell.Name())
		}
	}
}
