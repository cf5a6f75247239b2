package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"strait/internal/program"
	"strait/internal/sls"
	"strait/internal/value"
	"strait/internal/yaml"
)

const (
	defaultCommandTimeout = 10 * time.Second
	defaultCommandOutput  = 64 << 20
)

// A command is the ext_pillar cmd_json or cmd_yaml: a program that prints a minion's data.
type command struct {
	words []string // %s in any but the first stands for the id
	yaml  bool
}

func parseCommand(setting any, isYAML bool) (*command, error) {
	if table, ok := setting.(map[string]any); ok && len(table) == 1 {
		setting = table["command"]
	}
	line, isLine := setting.(string)
	words, isList := stringsOf(setting)
	if isLine || len(words) == 1 { // Salt reads a list as the arguments of its function, the first being the line
		if !isLine {
			line = words[0]
		}
		var err error
		if words, err = program.Split(line, program.ShellOnly); err != nil {
			return nil, err
		}
	}
	switch {
	case !isLine && !isList || len(words) == 0:
		return nil, errors.New(`it must be a command line, such as "bin/cmdb %s", or a list of its words`)
	case strings.Contains(words[0], "%s"):
		return nil, errors.New("%s cannot be part of the program's name, since a minion picks its own id")
	}
	return &command{words: words, yaml: isYAML}, nil
}

// arguments puts the id into the command's words, unless it could mean more there than a name.
func (c *command) arguments(id string) ([]string, error) {
	args := make([]string, len(c.words)-1)
	for i, word := range c.words[1:] {
		switch {
		case !strings.Contains(word, "%s"):
		case strings.HasPrefix(id, "-"):
			return nil, fmt.Errorf("the id %q could be taken for an option", id)
		case id == "" || id == "." || id == ".." || strings.ContainsAny(id, `/\`):
			return nil, fmt.Errorf("the id %q could be taken for a path", id)
		case !isInert(strings.ReplaceAll(word, "%s", "")) && !isInert(id):
			return nil, fmt.Errorf("the id %q could be taken for code in argument %d; give %%s as an argument of its own", id, i+1)
		}
		args[i] = strings.ReplaceAll(word, "%s", id)
	}
	return args, nil
}

// isInert reports whether s has nothing that a shell, or a query language, would act on.
func isInert(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.=/:@", r)
	})
}

func (c *command) data(ctx context.Context, job *compilation) (*value.Map, error) {
	data, err := c.run(ctx, job)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.words[0], err)
	}
	job.anchors.note(sls.Anchors(data))
	return data, nil
}

func (c *command) run(ctx context.Context, job *compilation) (*value.Map, error) {
	args, err := c.arguments(job.Minion.ID)
	if err != nil {
		return nil, err
	}
	output, err := job.execute(ctx, c.words[0], args)
	if err != nil {
		return nil, err
	}
	parse := value.ParseJSON
	if c.yaml {
		parse = yaml.Load
	}
	parsed, err := parse(output)
	if err != nil {
		return nil, fmt.Errorf("cannot read what it printed: %w", err)
	}
	data, isMap := parsed.(*value.Map)
	if !isMap && value.Truth(parsed) {
		return nil, errors.New("it must print a map of keys to values")
	}
	return data, nil
}

// execute runs a program in the configuration's folder, and returns what it printed.
func (c *Compiler) execute(ctx context.Context, name string, args []string) ([]byte, error) {
	timeout := cmp.Or(time.Duration(c.cfg.CommandTimeout), defaultCommandTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s (ext_pillar_timeout)", timeout))
	defer cancel()
	return program.Command{
		Name: name, Args: args, Dir: c.opts.Base,
		MaxOutput: int(c.cfg.CommandOutput), TooMuch: fmt.Errorf("it printed more than %s (ext_pillar_max_output)", c.cfg.CommandOutput),
	}.Output(ctx)
}
