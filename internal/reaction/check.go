package reaction

import (
	"bytes"
	"context"
	"errors"

	"strait/internal/notimplemented"
	"strait/internal/sls"
	"strait/internal/value"
)

// SampleID is the minion of the event that Check renders files for.
const SampleID = "no-such-minion.invalid"

// Check returns the faults that a file has whatever the event, and its reactions to a sample event if it can be rendered for
// one. It runs no Python.
func (r *Renderer) Check(ctx context.Context, file string) (reactions []Reaction, faults []error) {
	sources, err := r.find(file)
	if err != nil {
		return nil, []error{err}
	}
	for _, s := range sources {
		some, err := r.check(ctx, s)
		if sls.NeedsPython(err) && r.Python.Enabled() {
			continue
		} else if err != nil {
			faults = append(faults, sls.WithPythonHint(err))
		}
		reactions = append(reactions, some...)
	}
	return reactions, faults
}

func (r *Renderer) check(ctx context.Context, s source) ([]Reaction, error) {
	scan, err := r.Templates.Scan(ctx, &s.input)
	if err != nil {
		return nil, err
	}
	if len(scan.Unsupported) > 0 && !r.Python.Enabled() {
		use := scan.Unsupported[0]
		return nil, notimplemented.Errorf("%s:%d: the function %s is not supported", s.input.Path, use.Line, use.Name)
	}
	native := *r
	native.Python = nil
	reactions, err := native.reactionsOf(ctx, s, Event{Data: value.MapOf("id", SampleID, "data", &value.Map{})})
	if _, ofRender := errors.AsType[*sls.Error](err); ofRender && s.hasJinja() {
		return nil, nil // it may only lack the data of a real event
	}
	return reactions, err
}

func (s source) hasJinja() bool {
	text := s.input.Text
	if file, found := s.input.Files.Lookup(s.input.SaltEnv, s.input.Path); found && text == nil {
		text, _ = file.Bytes() // Scan has read it
	}
	return bytes.Contains(text, []byte("{{")) || bytes.Contains(text, []byte("{%"))
}
