package sls

import (
	"go.uber.org/zap"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// Limits on what one render may write to the master's log.
const (
	maxLogLines = 100
	maxLogBytes = 4096 // of each
)

func (r *run) logLine(level string, message any) {
	at := zap.WarnLevel // a template's errors are not the master's
	switch level {
	case "debug":
		at = zap.DebugLevel
	case "info":
		at = zap.InfoLevel
	}
	if entry := r.log.Check(at, "a template logs"); entry != nil && r.logged < maxLogLines {
		r.logged++
		var text string
		if err := py.Try(func() { text = py.NewThread(r.t.Context(), py.Limits{}).Str(message) }); err != nil {
			text = err.Error() // the level of the log must not decide whether a render fails
		}
		entry.Write(zap.String("file", r.in.Path), zap.String("minion", r.in.ID), zap.String("text", text[:min(len(text), maxLogBytes)]))
	}
}

func mineGet(r *run, a py.Args) any {
	if r.in.Mine == nil {
		py.Raise("mine.get is not available here: only a running master has the mine")
	}
	r.t.Unrepeatable = true
	data := r.askMine(r.t.ToValue(a.At(0)), r.t.ToValue(a.At(1)), a.Str(2)).Copy()
	if r.t.Truth(a.At(3)) {
		data.Delete(r.in.ID)
	}
	return r.t.FromValue(data)
}

// askMine gives up the render's core meanwhile if the target may rest on a pillar that waits for Python.
func (r *run) askMine(tgt, fun any, tgtType string) *value.Map {
	if !r.cfg.HasPython {
		return py.Must(r.in.Mine(r.t.Context(), tgt, fun, tgtType))
	}
	r.core.release()
	data := py.Must(r.in.Mine(r.t.Context(), tgt, fun, tgtType))
	py.Check(r.core.take(r.t.Context()))
	return data
}

func runner(r *run, a py.Args) any {
	if a.Str(0) != "mine.get" || r.t.Truth(a.At(3)) {
		py.Check(py.Unsupported("saltutil.runner(%q) is not supported: a template can run only mine.get, without full_return", a.Str(0)))
	}
	var args []any
	if a.At(1) != nil {
		args = r.t.Items(a.At(1))
	}
	keywords := a.Keywords(r.t)
	if a.At(2) != nil {
		for name, v := range a.Dict(2).All(r.t) {
			keywords = append(keywords, py.Keyword{Name: r.t.Str(name), Value: v})
		}
	}
	return functions()["mine.get"].Call(r.t, args, keywords)
}

func renderString(r *run, a py.Args) any {
	if a.At(0) != nil {
		py.Check(py.Unsupported("slsutil.renderer(path=...) is not supported: import the file, or pass its text as string="))
	}
	r.t.Enter()
	defer r.t.Leave()
	vars, _ := r.t.ToValue(a.Dict(3)).(*value.Map)
	d := &document{name: r.in.Path + " (slsutil.renderer)", sls: vars.Text("sls"), data: a.Str(1)}
	d.vars = value.Merge(vars, vars.Map("context"), value.Overwrite, false)
	r.t.AllocEach(len(a.Str(1)), templateGrowth)
	r.pipe(d, a.Str(2))
	return r.t.FromValue(d.data)
}
