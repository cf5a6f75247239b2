package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/jobarg"
	"strait/internal/textfile"
	"strait/internal/value"
)

// exitCompound is Salt's status for a compound command whose arguments do not fit its functions.
const exitCompound = 42

var targetFlags = []struct{ name, letter, kind, help string }{
	{"pcre", "E", "pcre", "a regular expression for the id"},
	{"list", "L", "list", "a list of ids"},
	{"grain", "G", "grain", "KEY:GLOB, for a grain"},
	{"grain-pcre", "P", "grain_pcre", "KEY:EXPRESSION, for a grain"},
	{"nodegroup", "N", "nodegroup", "the name of a group"},
	{"compound", "C", "compound", "an expression such as 'web* and G@os:Debian'"},
	{"pillar", "I", "pillar", "KEY:GLOB, for a pillar value"},
	{"pillar-pcre", "J", "pillar_pcre", "KEY:EXPRESSION, for a pillar value"},
	{"ipcidr", "S", "ipcidr", "an address or a network"},
}

// passedFlags reach the minion in a field of the job.
var passedFlags = []struct {
	name, field string
	typed       bool
	help        string
}{
	{"return", "ret", false, "have the minions also send their returns to these `RETURNERS`"},
	{"return_config", "ret_config", false, "the `NAME` of the returners' settings"},
	{"return_kwargs", "ret_kwargs", true, "a `MAP` of settings for the returners"},
	{"module-executors", "module_executors", true, "a `LIST` of the minions' executors to run the function with"},
	{"executor-opts", "executor_opts", true, "a `MAP` of settings for the executors"},
	{"metadata", "metadata", true, "a `VALUE` to keep with the job"},
}

type runCommand struct {
	display
	arguments
	timeout, batchWait                     float64
	subset, safeLimit                      int
	batch, safeSize, separator, delimiter  string
	static, async, failHard, preview, doc  bool
	verbose, showJID, summary, progressBar bool
	startEvent                             bool

	ctx context.Context
	api *client.Client
	job *value.Map
	// watched is the jid of a job to follow, in place of starting job.
	watched string

	showsOmitted bool // a minion that the job is not sent to is shown among the returns, and not as a remark
	skipped      bool // there has been a remark on one that the master skipped
}

func (a *app) runCommand() *cobra.Command {
	r := &runCommand{}
	cmd := &cobra.Command{
		Use:   "run [flags] TARGET FUNCTION [ARGUMENT...]",
		Short: "Run a function on minions, as salt does",
		Example: "  master run '*' test.ping\n  master run -G os:Debian cmd.run 'uptime' --out=json --static\n" +
			"  master run -N web state.apply nginx test=True --batch 10%",
	}
	flags := cmd.Flags()
	for _, f := range targetFlags {
		flags.BoolP(f.name, f.letter, false, "the target is "+f.help)
	}
	for _, f := range passedFlags {
		flags.String(f.name, "", f.help)
	}
	flags.StringVar(&r.delimiter, "delimiter", ":", "the `TEXT` between the keys of a grain or pillar target")
	flags.Float64VarP(&r.timeout, "timeout", "t", 0, "wait this many `SECONDS` before asking whether a minion is still at work")
	flags.BoolVarP(&r.static, "static", "s", false, "print all returns as one, at the end")
	flags.BoolVar(&r.async, "async", false, "print the job's id, and do not wait")
	flags.IntVar(&r.subset, "subset", 0, "run on `N` of the minions, chosen at random")
	flags.StringVarP(&r.batch, "batch", "b", "", "run on this `NUMBER`, or percentage, of the minions at a time")
	flags.Float64Var(&r.batchWait, "batch-wait", 0, "in a batch, wait this many `SECONDS` after each return")
	flags.IntVar(&r.safeLimit, "batch-safe-limit", 0, "use a batch if the target has `N` minions or more")
	flags.StringVar(&r.safeSize, "batch-safe-size", "8", "the `SIZE` of that batch")
	flags.BoolVar(&r.failHard, "failhard", false, "stop a batch at its first failure")
	flags.BoolVar(&r.preview, "preview-target", false, "print the minions that match, and run nothing")
	flags.BoolVarP(&r.doc, "doc", "d", false, "print the minions' documentation of a module or function")
	flags.BoolVarP(&r.verbose, "verbose", "v", false, "print the job's id, and name the minions in the summary")
	flags.BoolVar(&r.showJID, "show-jid", false, "print the job's id")
	flags.BoolVar(&r.summary, "summary", false, "end with a count of returns and failures")
	flags.BoolVarP(&r.progressBar, "progress", "p", false, "show a progress bar and a summary in place of the returns")
	flags.BoolVar(&r.startEvent, "start-event", false, "have each minion raise an event as it starts")
	flags.StringVar(&r.separator, "args-separator", ",", "the `TEXT` between the arguments of a compound command's functions")
	flags.Bool("hide-timeout", false, "") // Salt takes it, and shows them all the same
	flags.Lookup("hide-timeout").Hidden = true
	r.arguments.addFlags(cmd)
	r.display.addFlags(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		r.ctx, r.api = cmd.Context(), api
		return r.with(cmd, api, func() error {
			if err := r.describeJob(cmd, args); err != nil {
				return err
			}
			return r.run()
		})
	})
}

// describeJob turns the command line into the body of a request.
func (r *runCommand) describeJob(cmd *cobra.Command, args []string) (err error) {
	if args, err = r.complete(cmd, args); err != nil {
		return err
	}
	if r.doc {
		if len(args) == 0 {
			args = []string{"*"}
		}
		if len(args) == 1 || args[1] != "sys.doc" {
			args = slices.Insert(args, 1, "sys.doc")
		}
	}
	if len(args) < 2 && (!r.preview || len(args) == 0) {
		return misuse("give a target and a function, as in: %s '*' test.ping", cmd.CommandPath())
	}
	r.job = value.MapOf("delimiter", r.delimiter, "timeout", max(0, r.timeout), "start_event", r.startEvent)
	if err := r.setTarget(cmd, args[0]); err != nil || len(args) == 1 {
		return err
	}
	for _, f := range passedFlags {
		if text := cmd.Flag(f.name).Value.String(); f.typed && text != "" {
			r.job.Set(f.field, jobarg.Type(text))
		} else if text != "" {
			r.job.Set(f.field, text)
		}
	}
	return r.setCalls(strings.Split(args[1], ","), args[2:])
}

func (r *runCommand) setTarget(cmd *cobra.Command, text string) error {
	kind, chosen := "glob", ""
	for _, f := range targetFlags {
		if cmd.Flag(f.name).Value.String() != "true" {
			continue
		}
		if chosen != "" {
			return misuse("a target has one kind, so give either --%s or --%s", chosen, f.name)
		}
		kind, chosen = f.kind, f.name
	}
	r.job.Set("tgt_type", kind)
	switch {
	case kind != "list":
		r.job.Set("tgt", text)
	case strings.Contains(text, ","):
		r.job.Set("tgt", strings.Split(strings.ReplaceAll(text, " ", ""), ","))
	default:
		r.job.Set("tgt", strings.Fields(text))
	}
	return nil
}

func (r *runCommand) setCalls(funs, words []string) error {
	if len(funs) == 1 {
		r.job.Set("fun", funs[0])
		r.job.Set("arg", r.typed(words))
		return nil
	}
	groups := splitCompound(words, cmp.Or(r.separator, ","), len(funs))
	if len(groups) < len(funs) {
		return r.exit(exitCompound, "Cannot execute compound command without defining all arguments.")
	} else if len(groups) > len(funs) {
		return r.exit(exitCompound, "Cannot execute compound command with more arguments than commands.")
	}
	args := make([]any, len(groups))
	for i, group := range groups {
		args[i] = r.typed(group)
	}
	r.job.Set("fun", funs)
	r.job.Set("arg", args)
	return nil
}

// splitCompound cuts at the separators that stand alone, if there are just enough of those, and else inside words too.
func splitCompound(words []string, separator string, funs int) [][]string {
	alone := len(words) - len(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == separator }))
	groups := [][]string{nil}
	for _, word := range words {
		parts := []string{word}
		if word == separator || alone != funs-1 {
			parts = strings.Split(word, separator)
		}
		for i, part := range parts {
			if i > 0 {
				groups = append(groups, nil)
			}
			if last := len(groups) - 1; part != "" || len(parts) == 1 {
				groups[last] = append(groups[last], part)
			}
		}
	}
	return groups
}

// arguments has the flags that salt and salt-run share, about a function's arguments and who calls it.
type arguments struct {
	noParse   string
	fromStdin bool
}

func (a *arguments) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&a.noParse, "no-parse", os.Getenv("SALT_NO_PARSE"), "keep the values of these `KEYWORDS` as text")
	flags.BoolVar(&a.fromStdin, "args-stdin", false, "read further arguments from stdin, one on each line")
	flags.StringP("eauth", "a", "", "log in, whatever this `WORD` is; see --username")
}

func (a *arguments) complete(cmd *cobra.Command, args []string) ([]string, error) {
	if !a.fromStdin {
		return args, nil
	}
	lines := bufio.NewScanner(textfile.NewReader(cmd.InOrStdin()))
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		args = append(args, lines.Text())
	}
	if err := lines.Err(); err != nil {
		return nil, errors.Join(errors.New("reading the arguments from stdin"), err)
	}
	return args, nil
}

func (a *arguments) typed(words []string) []any {
	return jobarg.Join(jobarg.Parse(words, strings.Fields(strings.ReplaceAll(a.noParse, ",", " "))))
}
