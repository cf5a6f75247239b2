package reaction

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"strait/internal/jinja"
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
	reactions, err := native.reactionsOf(ctx, s, Event{Data: sampleData(nil)})
	if _, ofRender := errors.AsType[*sls.Error](err); !ofRender || !s.hasJinja() || isSlip(err, scan) {
		return reactions, err
	}
	// The file may only lack the data of a real event. Made-up data gives no real reactions, but shows whether the file parses.
	if _, err := native.render(ctx, s, Event{Data: sampleData(scan.Lookups)}); isSlip(err, scan) {
		return nil, err
	}
	return nil, nil
}

// isSlip reports whether a render for a sample event has failed by a slip in the file, and not for lack of data.
func isSlip(err error, scan *sls.Scan) bool {
	if name, undefined := errors.AsType[jinja.NameError](err); undefined {
		return !slices.Contains(scan.Assigned, string(name))
	}
	return errors.Is(err, sls.ErrBadYAML)
}

// sampleData returns a minion's event, with a value at each key that the lookups ask for. The value is one letter, so that a
// loop over it runs once.
func sampleData(lookups []jinja.Lookup) *value.Map {
	data := value.MapOf("id", SampleID, "data", &value.Map{})
	for _, l := range lookups {
		if l.Root != "data" {
			continue
		}
		path := l.Path
		if l.Called {
			path = path[:len(path)-1]
		}
		m := data
		for i, key := range path {
			if i < len(path)-1 && m.Map(key) == nil {
				m.Set(key, &value.Map{})
			} else if !m.Has(key) {
				m.Set(key, "x")
			}
			m = m.Map(key)
		}
	}
	return data
}

func (s source) hasJinja() bool {
	text := s.input.Text
	if file, found := s.input.Files.Lookup(s.input.SaltEnv, s.input.Path); found && text == nil {
		text, _ = file.Bytes() // Scan has read it
	}
	return bytes.Contains(text, []byte("{{")) || bytes.Contains(text, []byte("{%"))
}
