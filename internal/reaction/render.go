package reaction

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
)

// ErrUnavailable is wrapped by the failure of a file that cannot be read just now, and may be later.
var ErrUnavailable = errors.New("the tenant's files cannot be read just now")

// A Renderer renders one tenant's reactor files.
type Renderer struct {
	Rules     Rules
	Templates *sls.Renderer
	Master    *sls.MasterOptions
	Files     func() (*tree.Snapshot, error)
	Path      func(string) string // where a path in the configuration leads
	Python    *pyworker.Pool
}

// An Event is what files are rendered for.
type Event struct {
	Tag    string
	Data   *value.Map
	Minion string // that it is from or about, if any
	// Answer serves Python's calls to the master, for the file that is being rendered. With nil they fail.
	Answer func(file string) Answer
}

// A Failure is why a file gave no reactions.
type Failure struct {
	File string // as the configuration names it
	Err  error
}

// Render returns the reactions to an event, in the order in which they start. A file that fails does not stop the others.
func (r *Renderer) Render(ctx context.Context, event Event) (reactions []Reaction, failures []Failure) {
	for _, file := range r.Rules.Files(event.Tag) {
		sources, err := r.find(file)
		if err != nil {
			failures = append(failures, Failure{file, err})
		}
		for _, s := range sources {
			some, err := r.reactionsOf(ctx, s, event)
			if errors.Is(err, sls.ErrBadYAML) && s.hasJinja() {
				err = fmt.Errorf("%w; if the event's text is the cause, %s", err, useJSON)
			}
			if err != nil {
				failures = append(failures, Failure{file, err})
			}
			reactions = replaceByID(reactions, some)
		}
	}
	sortReactions(reactions)
	return reactions, failures
}

// replaceByID adds a file's reactions. As in Salt, they replace those of earlier files that have the same ids.
func replaceByID(earlier, later []Reaction) []Reaction {
	ids := map[string]bool{}
	for _, r := range later {
		ids[r.ID] = true
	}
	return append(slices.DeleteFunc(earlier, func(r Reaction) bool { return ids[r.ID] }), later...)
}

// A source is one file to render.
type source struct {
	file  string // as the configuration names it
	input sls.Input
}

// find returns a file of the tenant's trees, or the files on the host that a glob matches.
func (r *Renderer) find(file string) (sources []source, err error) {
	env, path, _ := parseURL(file) // it was checked with the configuration
	snapshot, err := r.Files()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, tree.SafeText(err))
	}
	input := sls.Input{Files: sls.In(snapshot), SaltEnv: env, Path: path, Master: r.Master}
	if env != "" {
		return []source{{file, input}}, nil
	}
	paths, _ := filepath.Glob(r.Path(path)) // a bad pattern matches nothing
	if len(paths) == 0 {
		return nil, fs.ErrNotExist
	}
	for _, path := range paths {
		input.SaltEnv, input.Path = "base", filepath.Base(path)
		if input.Text, err = os.ReadFile(path); err != nil {
			return nil, fmt.Errorf("%s: %w", input.Path, errors.Unwrap(err))
		}
		sources = append(sources, source{file, input})
	}
	return sources, nil
}

func (r *Renderer) reactionsOf(ctx context.Context, s source, event Event) ([]Reaction, error) {
	data, err := r.render(ctx, s, event)
	if tree.IsTemporary(err) {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	} else if err != nil {
		return nil, err
	}
	reactions, err := compile(s.file, data)
	if err != nil {
		return nil, err
	}
	for i := range reactions {
		if err := reactions[i].keepID(event.Minion); err != nil {
			return nil, fmt.Errorf("the reaction %.100q: %w", reactions[i].ID, err)
		}
	}
	return reactions, nil
}

func (r *Renderer) render(ctx context.Context, s source, event Event) (any, error) {
	python, err := r.python(s.file, event)
	if err != nil {
		return nil, err
	}
	in := &s.input
	in.Defaults, in.CheckPrints, in.Python = value.MapOf("tag", event.Tag, "data", event.Data), checkText, python
	result, err := r.Templates.Render(ctx, in)
	if err != nil && in.Python == nil {
		return nil, sls.WithPythonHint(err)
	} else if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(result.Reads, func(read sls.Read) bool { return read.Kind == sls.Grain }) {
		return nil, fmt.Errorf("%s reads grains, which in a reactor would be the master's own; it has none", in.Path)
	}
	return result.Data, nil
}
