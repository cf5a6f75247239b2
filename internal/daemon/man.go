package daemon

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// manCommand prints one page for the whole program. It is hidden, since those who have a package have the page.
func manCommand(name string) *cobra.Command {
	return &cobra.Command{
		Use: "man", Short: "Print the manual page", Example: name + " man | man -l -", Args: cobra.NoArgs, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var page manPage
			page.program(cmd.Root())
			_, err := fmt.Fprint(cmd.OutOrStdout(), page.String())
			return err
		},
	}
}

// A manPage is text in the macros of man(7).
type manPage struct{ strings.Builder }

// roff escapes what would be a request or an escape, or would be set as other characters than a shell takes.
var roff = strings.NewReplacer(`\`, `\e`, `-`, `\-`, `'`, `\(aq`, `"`, `\(dq`, "`", `\(ga`, `~`, `\(ti`, `^`, `\(ha`, "\n.", "\n\\&.")

// printf writes lines of requests, with texts in them.
func (p *manPage) printf(format string, texts ...string) {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = roff.Replace("\n" + text)[1:]
	}
	fmt.Fprintf(p, format+"\n", args...)
}

func (p *manPage) program(root *cobra.Command) {
	p.printf(`.TH %s 1 "" "Strait %s"`+"\n.nh\n.ad l", strings.ToUpper(root.Name()), Version())
	p.printf(".SH NAME\n%s \\- %s", root.Name(), root.Short)
	p.printf(".SH SYNOPSIS\n.B %s\nCOMMAND [flags]", root.Name())
	p.printf(".SH OPTIONS\nEvery command takes these.")
	p.flags(root.PersistentFlags())
	p.printf(".SH COMMANDS")
	p.commands(root)
	p.printf(".SH SEE ALSO\nThe manual is in /usr/share/doc/%s.", root.Name())
}

func (p *manPage) commands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		p.printf(`.SS "%s"`, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
		if cmd.Name() == "completion" { // each shell's own help is long, and tells how to do what a package has done
			p.printf("%s: bash, fish, powershell or zsh.", cmd.Short)
			continue
		}
		for paragraph := range strings.SplitSeq(cmp.Or(cmd.Long, cmd.Short+"."), "\n\n") {
			p.printf("%s\n.PP", paragraph)
		}
		if cmd.Example != "" {
			p.printf(".EX\n%s\n.EE", example(cmd))
		}
		p.flags(cmd.LocalFlags())
		p.commands(cmd)
	}
}

func (p *manPage) flags(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" {
			return
		}
		one := pflag.NewFlagSet("", pflag.ContinueOnError) // only a set can describe a flag, with its default
		one.AddFlag(f)
		names, meaning, _ := strings.Cut(strings.TrimSpace(one.FlagUsages()), "  ")
		p.printf(".TP\n.B %s\n%s", names, strings.TrimSpace(meaning))
	})
}
