package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/internal/program"
	"strait/internal/value"
)

const (
	defaultCommandTimeout = 5 * time.Second
	maxCommandOutput      = 1 << 20
)

// A Command is a program and its arguments: a list, or words in one string.
type Command []string

// UnmarshalTOML implements toml.Unmarshaler.
func (c *Command) UnmarshalTOML(data any) error {
	if text, ok := data.(string); ok {
		if strings.ContainsAny(text, `"'|;<>$`) {
			return errors.New("no shell runs it; write the program and its arguments as a list")
		}
		*c = strings.Fields(text)
		return nil
	}
	*c = nil
	for _, item := range value.AsList(data) {
		word, ok := item.(string)
		if !ok {
			return errors.New("must be a program, or a list of a program and its arguments")
		}
		*c = append(*c, word)
	}
	return nil
}

// HasCommand reports whether the tenant has a trusted_command.
func (s *Source) HasCommand() bool { return len(s.cfg.TrustedCommand) > 0 }

// RunCommand asks trusted_command about a minion. If it fails, so must whatever
// needed the answer. Without a command, the grant is empty. The caller bounds how
// many run at once.
func (s *Source) RunCommand(ctx context.Context, id string) (GrantedGrains, error) {
	grant := GrantedGrains{Source: FromCommand}
	if !s.HasCommand() {
		return grant, nil
	}
	timeout := cmp.Or(time.Duration(s.cfg.TrustedCommandTimeout), defaultCommandTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within %s (trusted_command_timeout)", timeout))
	defer cancel()
	output, err := s.run(ctx, id)
	if err == nil {
		grant.Grains, err = s.parseOutput(output)
	}
	if err != nil {
		return GrantedGrains{}, fmt.Errorf("trusted_command for %q: %w", id, err)
	}
	return grant, nil
}

func (s *Source) run(ctx context.Context, id string) ([]byte, error) {
	if strings.HasPrefix(id, "-") {
		return nil, errors.New("the program would take the id for an option")
	}
	return program.Command{
		Name: s.program(), Args: slices.Concat(s.cfg.TrustedCommand[1:], []string{id}),
		Dir: s.options.Base, Env: []string{"STRAIT_TENANT=" + s.options.Tenant},
		MaxOutput: maxCommandOutput, TooMuch: fmt.Errorf("it printed more than %d bytes", maxCommandOutput),
	}.Output(ctx)
}

// program looks for a bare name beside the configuration, and then in PATH.
func (s *Source) program() string {
	name := s.cfg.TrustedCommand[0]
	if beside := s.path(name); filepath.Base(name) != name {
		return beside
	} else if found, err := exec.LookPath(beside); err == nil {
		return found
	}
	return name
}

func (s *Source) parseOutput(output []byte) (*value.Map, error) {
	data, err := value.ParseJSON(output)
	if err != nil {
		return nil, fmt.Errorf("it must print a JSON object, {} for no grains: %w", err)
	}
	all, ok := data.(*value.Map)
	if !ok {
		return nil, errors.New("it must print a JSON object, {} for no grains")
	}
	grains := &value.Map{}
	for _, key := range s.cfg.TrustedGrains {
		if v, has := all.Lookup(key); has {
			grains.Set(key, v)
		}
	}
	return grains, nil
}
