package top

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"strait/internal/sls"
	"strait/internal/textfile"
)

// A top file that only the minion can render is handed over as it is. The master cannot know which branches the minion
// will take, so it searches the whole text, and refuses where in doubt.

// maxYAMLKey is the longest key that a minion's YAML parser reads.
const maxYAMLKey = 1024

var (
	comment     = regexp.MustCompile(`(?s:\{#.*?#\})|(?m:^[ \t]*#[^{\n]*$)`)
	statement   = regexp.MustCompile(`(?s)\{%.*?%\}`)
	importTag   = regexp.MustCompile(`\{%[-+]?\s*(?:from|import|include|extends|import_\w+)\s+(?:['"]([^'"]+)['"]\s*(?:[-+]?%\}|[a-z]))?`)
	includeList = regexp.MustCompile(`(?m)^include:(.*(?:\n(?:[-\s{].*)?$)*)`)

	namedEntry   = regexp.MustCompile(`\bmatch['"]?\s*:\s*['"]?target\b`)
	grainMatcher = regexp.MustCompile(`\bmatch['"]?\s*:\s*['"]?grain`)
	computedKey  = regexp.MustCompile(`(?m)^[ \t]+['"]?\{\{`)
	addressMatch = regexp.MustCompile(`\bS@|\bipcidr\b`)
	// anyGrain finds what may read or match a grain without spelling its name.
	anyGrain = regexp.MustCompile(`\b[GP].?@(?:\{\{|\*)|\btrusted_grains\b|\bgrains\.(?:items|ls|keys|values)\b|` +
		`grains_*\[\s*[^'"\s]|[=(,{]\s*grains\s*[-%|,)}]|\b(?:grains|config|match)\.\w+(?:['"]\])?\(\s*[a-z_]\w*\s*[^\w=\s]`)
)

// A text is a file that a minion would read for its top, without its comments.
type text struct {
	Place
	body     string
	computed int // where it names a file by an expression, or -1
}

func (t text) at(offset int) Place {
	return Place{t.Env, t.Path, 1 + strings.Count(t.body[:offset], "\n")}
}

// texts returns the top file of env, and the files that any branch of it imports or includes.
func (e *evaluation) texts(env string) ([]text, error) {
	var texts []text
	files, seen := e.files(env), map[string]bool{}
	for queue := []string{e.Settings.Path()}; len(queue) > 0; queue = queue[1:] {
		file, found := files.Lookup(queue[0])
		if !found || seen[queue[0]] {
			continue
		}
		seen[queue[0]] = true
		data, err := file.Bytes()
		if err != nil {
			return nil, err
		}
		t := text{Place: Place{Env: env, Path: queue[0]}, computed: -1}
		t.body = comment.ReplaceAllStringFunc(strings.ReplaceAll(string(textfile.Decode(data)), "\r\n", "\n"), func(s string) string {
			return strings.Repeat("\n", strings.Count(s, "\n"))
		})
		queue = slices.Concat(queue, t.imports(), t.includes(files))
		texts = append(texts, t)
	}
	return texts, nil
}

func (t *text) imports() (paths []string) {
	for _, tag := range importTag.FindAllStringSubmatchIndex(t.body, -1) {
		if tag[2] < 0 {
			t.computed = tag[0]
			continue
		}
		name := t.body[tag[2]:tag[3]]
		paths = append(paths, path.Clean(name), path.Join(path.Dir(t.Path), name))
	}
	return paths
}

func (t *text) includes(files Files) (paths []string) {
	for _, list := range includeList.FindAllStringSubmatchIndex(t.body, -1) {
		items := statement.ReplaceAllString(t.body[list[2]:list[3]], "")
		if strings.Contains(items, "{{") {
			t.computed = list[0]
		}
		for _, pattern := range strings.FieldsFunc(items, func(r rune) bool { return strings.ContainsRune(" \t\n,[]'\"", r) }) {
			for _, name := range files.Glob(pattern) {
				file, _ := files.Find(name)
				paths = append(paths, file)
			}
		}
	}
	return paths
}

// scan returns what a text's Jinja shows. The minion reports a fault in it, and may have renderers that the master lacks.
func (e *evaluation) scan(t text) *sls.Scan {
	in := e.input(t.Env, t.Path)
	in.Functions = e.functions(in, &rendering{})
	scan, _ := e.Renderer.Scan(e.ctx, in)
	return cmp.Or(scan, &sls.Scan{})
}

// anyUnsupported returns the first call, in any branch of the top files of env, that only the minion can make.
func (e *evaluation) anyUnsupported(env string) error {
	texts, _ := e.texts(env) // rendering fails on the same file
	for _, t := range texts {
		if uses := e.scan(t).Unsupported; len(uses) > 0 {
			return &Error{Place{env, t.Path, uses[0].Line}, unsupported(uses[0].Name + " runs only on a minion")}
		}
	}
	return nil
}

// checkHandover returns why the top files of env cannot be left to the minion, although the master cannot do without
// it for the reason why.
func (e *evaluation) checkHandover(env string, why error) error {
	texts, err := e.texts(env)
	for _, t := range texts {
		if at, what := e.needsMaster(t); what != "" {
			if fault, ok := errors.AsType[*Error](why); ok {
				why = fmt.Errorf("at %s, %w", fault.Place, fault.Err)
			}
			return &Error{at, unsupported(fmt.Sprintf("%s, so the master must evaluate the top; but it cannot, since %v", what, why))}
		}
	}
	return err
}

// needsMaster says what in a text the minion would get wrong, if anything.
func (e *evaluation) needsMaster(t text) (at Place, what string) {
	if !e.mayRead(t.Env, t.Path) {
		return t.Place, "a file rule hides this file from the minion"
	}
	if found := namedEntry.FindStringIndex(t.body); found != nil {
		return t.at(found[0]), "a minion cannot read a named entry"
	}
	offset := 0
	for line := range strings.Lines(t.body) {
		key, _, isKey := strings.Cut(strings.TrimSpace(line)+" ", ": ")
		if isKey && len(key) > maxYAMLKey && !strings.ContainsAny(key[:1], "-?{") {
			return t.at(offset), "a minion cannot read so long a key"
		}
		offset += len(line)
	}
	if len(e.Trusted) == 0 {
		return Place{}, ""
	}
	return e.usesTrustedGrain(t)
}

func (e *evaluation) usesTrustedGrain(t text) (at Place, what string) {
	const claim = "a minion would take its own word for "
	for _, use := range e.scan(t).Grains {
		if slices.Contains(e.Trusted, use.Name) {
			return Place{t.Env, t.Path, use.Line}, claim + "the trusted grain " + use.Name
		}
	}
	matchesGrains := grainMatcher.MatchString(t.body)
	for _, name := range e.Trusted {
		forms := `(?:\b[GP].?@['"]?|grains_*\W{1,4}|\b(?:grains|config|match)\.\w+\W{1,6})NAME\b|\bNAME['"]\s+(?:not\s+)?in\s+grains\b`
		if matchesGrains {
			forms += `|[ \t'"{,]NAME:\S`
		}
		if name == "ipv4" || name == "ipv6" {
			forms += "|" + addressMatch.String()
		}
		if found := regexp.MustCompile(strings.ReplaceAll(forms, "NAME", regexp.QuoteMeta(name))).FindStringIndex(t.body); found != nil {
			return t.at(found[0]), claim + "the trusted grain " + name
		}
	}
	found := anyGrain.FindStringIndex(t.body)
	if found == nil && matchesGrains {
		found = computedKey.FindStringIndex(t.body)
	}
	switch {
	case found != nil:
		return t.at(found[0]), claim + "a grain that may be a trusted one"
	case t.computed >= 0:
		return t.at(t.computed), "the file that is named here may use a trusted grain"
	}
	return Place{}, ""
}
