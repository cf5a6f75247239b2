package policy

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"

	"strait/internal/sls"
	"strait/internal/tree"
)

// render runs the policy's text through Jinja and YAML. It can import the files
// beside and beneath it, and sees no minion.
func (s *Source) render(text []byte) (document, error) {
	renderer, err := sls.New(sls.Config{}, s.options.Log)
	if err != nil {
		return document{}, err
	}
	files := &imports{source: s}
	result, err := renderer.Render(context.Background(), &sls.Input{
		Files: files, SaltEnv: "base", Path: filepath.Base(s.cfg.Policy), Text: text, Lines: true,
	})
	if fault, ok := errors.AsType[*sls.Error](err); ok {
		err = &sls.Error{File: s.shown(fault.File), Line: fault.Line, Err: fault.Err}
	}
	if err = errors.Join(err, files.unreadable); err != nil {
		return document{}, err
	}
	return document{result.Data, func(steps ...any) Position {
		file, line := result.Line(steps...)
		return Position{s.shown(file), max(1, line)}
	}}, nil
}

// shown returns the name that the operator knows one of the policy's files by.
func (s *Source) shown(name string) string {
	if name == "" {
		return s.cfg.Policy
	}
	return path.Join(path.Dir(filepath.ToSlash(s.cfg.Policy)), name)
}

// imports are the files that the policy's template can reach. Its folder is never
// read whole: it may hold anything, such as the master's data.
type imports struct {
	source     *Source
	unreadable error // kept, so that an optional import is not taken for absent
}

func (*imports) Envs() []string { return []string{"base"} }

func (i *imports) Lookup(env, name string) (*tree.File, bool) {
	if env != "base" || !fs.ValidPath(name) {
		return nil, false
	}
	file, err := i.source.input(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		i.unreadable = err
	}
	return file, err == nil
}
