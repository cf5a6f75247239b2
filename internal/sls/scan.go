package sls

import (
	"context"
	"slices"
	"strings"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/target"
)

// A Scan is what a file's text shows, in every branch, without rendering it. It leaves out the files that it imports,
// and keys and names that are computed.
type Scan struct {
	Grains      []Use // top-level keys of grains that are read or matched
	Unsupported []Use // functions of salt that would fail if they were called
	// Lookups are the template's chains of constant keys, such as data.post['ref'], whether a render reaches them or not.
	Lookups  []jinja.Lookup
	Assigned []string // the variables that the template sets
}

// A Use is a name on a line.
type Use struct {
	Name string
	Line int
}

// Scan reads the file or text of in. It fails, with an [*Error], if that names a renderer that is not supported or has
// a fault in its Jinja.
func (r *Renderer) Scan(ctx context.Context, in *Input) (*Scan, error) {
	file, err := in.source()
	if err != nil {
		return nil, err
	}
	scan, run := &Scan{}, r.newRun(ctx, *in, file)
	err = py.Try(func() {
		text := run.source()
		d := &document{name: in.Path, file: file, sls: in.SLS, data: text}
		if !slices.Contains(run.stages(d, run.defaultPipeline()), "jinja") {
			return
		}
		tmpl, _ := run.parse(d, text)
		scan.Lookups, scan.Assigned = tmpl.Lookups(), tmpl.Assigned()
		for _, l := range scan.Lookups {
			line := d.inFile(d.name, l.Line).line
			function := strings.Join(l.Path, ".")
			if l.Root == "salt" && strings.Contains(function, ".") && functions()[function] == nil && in.Functions[function] == nil {
				scan.Unsupported = append(scan.Unsupported, Use{function, line})
			}
			for _, key := range grainKeys(l, in.Groups) {
				scan.Grains = append(scan.Grains, Use{key, line})
			}
		}
	})
	if err != nil {
		return nil, located(err, in.Path)
	}
	return scan, nil
}

func grainKeys(l jinja.Lookup, groups *target.Groups) []string {
	name := strings.Join(append([]string{l.Root}, l.Path...), ".")
	var args []any
	switch name {
	case "grains.get", "salt.grains.get", "salt.grains.fetch", "salt.grains.has_value", "salt.grains.equals", "salt.config.get", "salt.config.option":
		args = []any{argument(l, 0, "key", nil)}
	case "salt.grains.item":
		args = l.Args
	case "salt.grains.filter_by":
		args = []any{argument(l, 1, "grain", "os_family")}
	case "salt.match.grain", "salt.match.grain_pcre", "salt.match.compound":
		kind := strings.TrimPrefix(name, "salt.match.")
		t, err := target.Compile(kind, argument(l, 0, "tgt", nil), target.Options{Groups: groups, Lenient: true})
		if err != nil {
			return nil
		}
		return t.Facts().Grains
	default:
		if l.Root != "grains" || len(l.Path) == 0 || len(l.Path) == 1 && l.Called {
			return nil
		}
		return l.Path[:1]
	}
	var keys []string
	for _, arg := range args {
		if path, ok := arg.(string); ok {
			key, _, _ := strings.Cut(path, ":")
			keys = append(keys, key)
		}
	}
	return keys
}

// argument returns what a call gives for a parameter, by place or by name. It is nil if that is not a constant.
func argument(l jinja.Lookup, place int, name string, fallback any) any {
	if place < len(l.Args) {
		return l.Args[place]
	}
	if v, ok := l.Named[name]; ok {
		return v
	}
	return fallback
}
