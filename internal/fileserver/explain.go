package fileserver

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"strait/internal/policy"
)

// An Explanation says whether a minion gets a file, and why. It is for
// operators: it tells what is hidden from what is absent.
type Explanation struct {
	Env     string `json:"env"`
	Path    string `json:"path"`
	Served  bool   `json:"served"`
	Summary string `json:"summary"`
	Origin  string `json:"origin,omitempty"` // where the file is kept, if there is one
	Steps   []Step `json:"steps,omitempty"`  // for the path, and then for the far end of each symlink
}

// A Step is what the rules say of one of a file's names.
type Step struct {
	Env  string `json:"env"`
	Path string `json:"path"`
	policy.Decision
}

// Explain tells what Read would do, and reports no refusal.
func (s *Server) Explain(ctx context.Context, m Minion, env, path string) (Explanation, error) {
	r, err := s.begin(m)
	if err != nil {
		return Explanation{}, err
	}
	cleanEnv, cleanPath, ok := policy.Canonical(env, path)
	if !ok {
		return Explanation{Env: env, Path: path, Summary: "no file can have this name"}, nil
	}
	v, err := r.judge(ctx, cleanEnv, cleanPath)
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Env: cleanEnv, Path: cleanPath, Served: v.file != nil, Steps: v.steps}
	switch {
	case v.steps == nil:
		e.Summary = "ignored by file_ignore_glob or file_ignore_regex"
	case v.file != nil && v.file.err != nil:
		e.Served, e.Summary = false, "fails: "+v.file.err.Error()
	case v.file != nil && v.refusal != nil && v.refusal.Audit:
		e.Summary, e.Origin = "served, but only because files_mode is audit", v.file.origin()
	case v.file != nil && r.isOwnTop(cleanPath, v.file):
		e.Summary, e.Origin = "served, with only this minion's entries", v.file.origin()
	case v.file != nil:
		e.Summary, e.Origin = "served", v.file.origin()
	case v.hidden != nil:
		e.Summary, e.Origin = "hidden", v.hidden.origin()
	case v.refusal != nil:
		e.Summary = "hidden"
	case s.isWithheld(cleanEnv, cleanPath):
		e.Summary = "never served: it is the policy, or a link to a state top"
	default:
		e.Summary = "there is no such file"
	}
	return e, nil
}

func (s *Server) isWithheld(env, path string) bool {
	for _, b := range s.trees {
		if snapshot, err := b.source.Current(); err == nil {
			if entry, ok := snapshot.Env(env).Entry(path); ok && s.withholds(&entry) {
				return true
			}
		}
	}
	return false
}

// A Refusal is a request for a file that a rule hides.
type Refusal struct {
	Minion    string
	Env, Path string
	Decision  policy.Decision
	Audit     bool // the file was served all the same, as files_mode is audit
}

// maxReported bounds the memory of what has been logged.
const maxReported = 10_000

// reported is the refusals that have been logged, so that a highstate every few
// minutes does not repeat them.
type reported struct {
	mu   sync.Mutex
	seen map[Refusal]bool
}

func (r *reported) isNew(refusal Refusal) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen[refusal] {
		return false
	}
	if r.seen == nil || len(r.seen) == maxReported {
		r.seen = map[Refusal]bool{}
	}
	r.seen[refusal] = true
	return true
}

func (s *Server) report(refusal Refusal) {
	if s.options.Refused != nil {
		s.options.Refused(refusal)
	}
	if !s.reported.isNew(refusal) {
		return
	}
	fields := []zap.Field{
		zap.String("minion", refusal.Minion), zap.String("saltenv", refusal.Env),
		zap.String("path", refusal.Path), zap.Stringer("rule", refusal.Decision),
	}
	if refusal.Audit {
		s.options.Log.Warn("would hide a file, but files_mode is audit", fields...)
	} else {
		s.options.Log.Debug("hid a file", fields...) // Refused has it; a minion must not fill the log
	}
}
