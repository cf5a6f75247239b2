package preview

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"strait/internal/jinja"
	"strait/internal/notimplemented"
	"strait/internal/sls"
	"strait/internal/textfile"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/yaml"
)

const (
	// maxTemplate bounds the files that are read for what they refer to. Larger ones are packages and archives.
	maxTemplate = 1 << 20
	// parsedCacheSize is small, since each file is parsed once.
	parsedCacheSize = 1 << 20
	// maxReach bounds the files that are followed from one state.
	maxReach = 2000
)

// A state is one that a top file assigns. Its path is empty if the minion cannot fetch it.
type state struct{ env, name, path string }

func (s state) String() string { return top.Place{Env: s.env, Path: s.name}.String() }

func pathsOfState(name string) []string {
	stem := strings.ReplaceAll(name, ".", "/")
	return []string{stem + ".sls", stem + "/init.sls"}
}

// A stateIndex knows what the text of state files shows: which files each refers to, and whether it can be parsed.
type stateIndex struct {
	snapshot *tree.Snapshot
	parser   *sls.Renderer // with Salt's defaults, as a minion has them
	texts    sync.Map      // of func() *stateText, by tree.Name
	reaches  sync.Map      // of func() *reach, by tree.Name
}

func newStateIndex(snapshot *tree.Snapshot) (*stateIndex, error) {
	var cfg sls.Config
	cfg.CacheSize = parsedCacheSize
	parser, err := sls.New(cfg, zap.NewNop())
	return &stateIndex{snapshot: snapshot, parser: parser}, err
}

// A reach is all that applying a state may read.
type reach struct {
	uses   []use
	faults []fault
}

// A use is a file, a folder, or every path that starts in some way.
type use struct {
	tree.Name
	isPrefix bool // the rest of the path is computed
	parsed   bool // the minion reads it as a state or a template
}

// once returns what derive gave when key was first asked for.
func once[T any](known *sync.Map, key any, derive func() T) T {
	stored, ok := known.Load(key)
	if !ok {
		stored, _ = known.LoadOrStore(key, sync.OnceValue(derive))
	}
	get, _ := stored.(func() T)
	return get()
}

// reach follows the includes, imports and salt:// URLs of a state's file, in every branch of its templates.
func (x *stateIndex) reach(ctx context.Context, file tree.Name) *reach {
	return once(&x.reaches, file, func() *reach {
		r := &reach{uses: []use{{Name: file, parsed: true}}}
		seen := map[use]bool{r.uses[0]: true}
		for i := 0; i < len(r.uses) && i < maxReach; i++ {
			u := r.uses[i]
			if u.isPrefix {
				continue
			}
			text := once(&x.texts, u, func() *stateText { return x.read(ctx, u) })
			r.faults = append(r.faults, text.faults...)
			for _, next := range text.uses {
				if !seen[next] {
					seen[next], r.uses = true, append(r.uses, next)
				}
			}
		}
		r.faults = append(r.faults, x.missingIncludes(ctx, file)...)
		return r
	})
}

// missingIncludes follows only the includes that no template can leave out: a formula's optional part may need another formula.
func (x *stateIndex) missingIncludes(ctx context.Context, file tree.Name) (faults []fault) {
	files := []tree.Name{file}
	for i := 0; i < len(files) && i < maxReach; i++ {
		from := use{Name: files[i], parsed: true}
		for _, included := range once(&x.texts, from, func() *stateText { return x.read(ctx, from) }).includes {
			env, paths := cmp.Or(included.env, from.Env), pathsOfState(included.name)
			at := slices.IndexFunc(paths, func(path string) bool { _, ok := x.snapshot.Env(env).Lookup(path); return ok })
			if at < 0 {
				place := top.Place{Env: from.Env, Path: from.Path, Line: included.line}
				err := fmt.Errorf("%s: the included state %q is not in the environment %s", place, included.name, env)
				faults = append(faults, fault{area: "states", err: err})
			} else if next := (tree.Name{Env: env, Path: paths[at]}); !slices.Contains(files, next) {
				files = append(files, next)
			}
		}
	}
	return faults
}

// A stateText is what one file shows by itself.
type stateText struct {
	reach
	includes []inclusion // those that every minion follows
}

// An inclusion is an item under include:.
type inclusion struct {
	env, name string
	line      int
}

var plainState = regexp.MustCompile(`^[\w./-]+$`)

func (x *stateIndex) read(ctx context.Context, u use) *stateText {
	file, ok := x.snapshot.Env(u.Env).Lookup(u.Path)
	if !ok || file.Size() > maxTemplate {
		return &stateText{}
	}
	data, err := file.Bytes()
	if err != nil { // the source reports its own faults
		return &stateText{}
	}
	text := strings.ReplaceAll(string(textfile.Decode(data)), "\r\n", "\n")
	found := &stateText{reach: reach{uses: x.usesIn(u, text)}}
	if !u.parsed {
		return found
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		place := top.Place{Env: u.Env, Path: u.Path, Line: 1}
		found.faults = []fault{{area: "states", err: fmt.Errorf("%s: minions cannot read UTF-16; save the file as UTF-8", place)}}
		return found
	}
	if !strings.HasPrefix(text, "#!") && !hasJinja.MatchString(text) {
		found.includes = slices.DeleteFunc(includesIn(text, path.Dir(u.Path)), func(i inclusion) bool { return !plainState.MatchString(i.name) })
	}
	if line, err := x.parse(ctx, u.Name, text); err != nil {
		found.faults = []fault{{area: "states", err: &top.Error{Place: top.Place{Env: u.Env, Path: u.Path, Line: line}, Err: err}}}
	}
	return found
}

var (
	hasJinja     = regexp.MustCompile(`\{[{%#]`)
	usualShebang = regexp.MustCompile(`^#!\s*jinja\s*\|\s*yaml\s*\n`)
)

// parse returns what would keep any minion from reading a file: bad Jinja, or bad YAML in a state that has no Jinja.
func (x *stateIndex) parse(ctx context.Context, name tree.Name, text string) (line int, _ error) {
	switch {
	case strings.HasPrefix(text, "#!") && !usualShebang.MatchString(text):
	case hasJinja.MatchString(text):
		_, err := x.parser.Scan(ctx, &sls.Input{Files: sls.In(x.snapshot), SaltEnv: name.Env, Path: name.Path, SLS: name.Path})
		inFile, _ := errors.AsType[*sls.Error](err)
		if _, isSyntax := errors.AsType[jinja.SyntaxError](err); isSyntax {
			return inFile.Line, inFile.Err
		}
	case path.Ext(name.Path) == ".sls":
		_, err := yaml.Load([]byte(text))
		if bad, ok := errors.AsType[*yaml.Error](err); ok && !bad.Limit && !notimplemented.Is(bad) {
			return bad.Line, badYAML(bad.Message)
		}
	}
	return 0, nil
}

type badYAML string

func (b badYAML) Error() string { return sls.ErrBadYAML.Error() + ": " + string(b) }
func (badYAML) Unwrap() error   { return sls.ErrBadYAML }

var (
	ownFolder   = regexp.MustCompile(`\{\{-?\s*(tpldir|slspath)\s*-?\}\}`)
	saltURL     = regexp.MustCompile(`salt://([^\s'",\]}?]*)(?:\?saltenv=([\w.-]+))?(['"]\s*[~+%.])?`)
	jinjaImport = regexp.MustCompile(`\{%[-+]?\s*(from|import|include|extends|import_yaml|import_json|import_text)\s+([^%]*?)['"]([^'"]+)['"]\s*([~+]?)`)
	includeList = regexp.MustCompile(`(?m)^include:[ \t]*(?:\[(.*)\]|(?:#.*)?((?:\n(?:[ \t-].*|\{[%#].*|#.*|))*))`)
	includeItem = regexp.MustCompile(`(?m)^\s*-\s*(?:([\w-]+):\s+)?['"]?([^\s'"#]+)`)
)

// usesIn finds what a text refers to. Where a name is computed, it takes all that starts with the part that is not, or else the
// file's own top folder, which is the formula.
func (x *stateIndex) usesIn(from use, text string) (uses []use) {
	dir := path.Dir(from.Path)
	text = ownFolder.ReplaceAllLiteralString(text, dir)
	add := func(env, name string, parsed, computed bool) {
		if env == "" {
			env = from.Env
		}
		if at := strings.IndexAny(name, "{*%"); at >= 0 {
			name, computed = name[:at], true
		}
		if formula, _, inFolder := strings.Cut(from.Path, "/"); name == "" && inFolder {
			name = formula + "/"
		}
		if !computed {
			name = path.Clean(name)
		}
		if name = strings.TrimPrefix(name, "./"); name != "" {
			uses = append(uses, use{tree.Name{Env: env, Path: name}, computed, parsed && !computed})
		}
	}
	for _, url := range saltURL.FindAllStringSubmatch(text, -1) {
		add(url[2], url[1], false, url[3] != "")
	}
	for _, tag := range jinjaImport.FindAllStringSubmatch(text, -1) {
		name, isTemplate := tag[3], !strings.HasPrefix(tag[1], "import_")
		switch before := strings.Trim(tag[2], " ~+("); {
		case before == "tplroot":
			formula, _, _ := strings.Cut(dir, "/")
			name = formula + name
		case before == "tpldir", before == "slspath":
			name = dir + name
		case before != "":
			name = "{"
		case strings.HasPrefix(name, "."):
			name = path.Join(dir, name)
		}
		add("", name, isTemplate, tag[4] != "")
	}
	if path.Ext(from.Path) == ".sls" {
		for _, included := range includesIn(text, dir) {
			for _, file := range pathsOfState(included.name) {
				add(included.env, file, true, false)
			}
		}
	}
	return uses
}

// includesIn returns the states under include:, with relative names resolved from dir.
func includesIn(text, dir string) (states []inclusion) {
	for _, list := range includeList.FindAllStringSubmatch(text, -1) {
		before, _, _ := strings.Cut(text, list[0])
		line := 1 + strings.Count(before, "\n")
		items := list[2] + "\n- " + strings.ReplaceAll(list[1], ",", "\n- ")
		for _, item := range includeItem.FindAllStringSubmatch(items, -1) {
			name := strings.TrimLeft(item[2], ".")
			if dots := len(item[2]) - len(name); dots > 0 {
				name = path.Join(slices.Concat([]string{dir}, slices.Repeat([]string{".."}, dots-1), []string{name})...)
			}
			states = append(states, inclusion{item[1], name, line})
		}
	}
	return states
}
