package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/internal/daemon"
	"strait/internal/jobarg"
	"strait/internal/minion"
	"strait/internal/minion/modules"
	"strait/internal/outputter"
	"strait/internal/value"
)

// exitUnknown is salt-call's status for a function that does not exist.
const exitUnknown = 255

type callFlags struct {
	local, passthrough, noColor bool
	out                         string
}

func callCommand(path *string) *cobra.Command {
	var o callFlags
	cmd := &cobra.Command{
		Use:   "call FUNCTION [ARGUMENT | KEY=VALUE]...",
		Short: "Run one of the agent's functions, as salt-call does",
		Long: `Run one of the agent's functions, with salt-call's arguments, output and exit status.
sys.list_functions lists them.`,
		Example: "minion call grains.item os osrelease --out=json",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.Contains(outputter.Names(), o.out) {
				return fmt.Errorf("--out: %q is not one of %s%w", o.out, strings.Join(outputter.Names(), ", "), daemon.ExitUsage)
			}
			result, err := call(cmd, *path, o.local, args[0], jobarg.Join(jobarg.Parse(args[1:], nil)))
			if err != nil {
				return err
			}
			return o.report(cmd, args[0], result)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.local, "local", false, "use no master, and so no pillar or files")
	flags.BoolVar(&o.passthrough, "retcode-passthrough", false, "exit with the function's own code, instead of 1")
	flags.StringVar(&o.out, "out", "nested", "the output's `FORMAT`, such as json, yaml or txt")
	flags.StringVar(&o.out, "output", "nested", "the same as --out")
	flags.BoolVar(&o.noColor, "no-color", false, "use no colour, even on a terminal")
	return cmd
}

func call(cmd *cobra.Command, path string, local bool, fun string, arg []any) (modules.Result, error) {
	load := minion.Load
	if local {
		load = minion.LoadLocal
	}
	cfg, err := load(path)
	if err != nil {
		return modules.Result{}, err
	}
	a, err := minion.NewAgent(cfg, daemon.Logger(cmd))
	if err != nil {
		return modules.Result{}, err
	}
	if local {
		return a.CallLocal(cmd.Context(), fun, arg), nil
	}
	return a.Call(cmd.Context(), fun, arg)
}

func (o callFlags) report(cmd *cobra.Command, fun string, result modules.Result) error {
	if errors.Is(result.Err, modules.ErrUnknown) {
		return fmt.Errorf("'%s' is not available; sys.list_functions lists what is%w", fun, daemon.ExitCode(exitUnknown))
	} else if result.Err != nil {
		return fmt.Errorf("%s: %s", fun, outputter.Safe(result.Err.Error()))
	}
	color := !o.noColor && os.Getenv("NO_COLOR") == "" && term.IsTerminal(int(os.Stdout.Fd()))
	err := outputter.Write(cmd.OutOrStdout(), o.out, value.MapOf("local", result.Return), outputter.Options{Color: color, Failed: result.Retcode != 0})
	switch {
	case err != nil || result.Retcode == 0:
		return err
	case o.passthrough:
		return daemon.ExitCode(result.Retcode)
	}
	return daemon.ExitCode(1)
}
