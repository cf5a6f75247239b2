package top

import (
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"strait/internal/pyre"
	"strait/internal/tree"
)

// Files are the files of one environment. They may come from several trees, the first on top.
type Files []*tree.Env

// Lookup returns the file with a name such as a/b.sls.
func (f Files) Lookup(name string) (*tree.File, bool) {
	for _, env := range f {
		if file, found := env.Lookup(name); found {
			return file, true
		}
	}
	return nil, false
}

// Find returns the path of the sls with the given name: a.b is a/b.sls, or else a/b/init.sls.
func (f Files) Find(name string) (string, bool) {
	stem := strings.ReplaceAll(name, ".", "/")
	for _, suffix := range []string{".sls", "/init.sls"} {
		file := path.Clean(stem + suffix) // trees have such names as "a.", from an include of "."
		if _, found := f.Lookup(file); found {
			return file, true
		}
	}
	return "", false
}

// Glob returns the sorted names of the sls files that match pattern.
func (f Files) Glob(pattern string) []string {
	var names []string
	for _, env := range f {
		names = slices.Concat(names, glob(env, pattern), globUnknown(env, pattern))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func glob(env *tree.Env, pattern string) []string {
	if env == nil {
		return nil
	}
	names := slsNames.get(env, func() []string { return namesOf(env.Paths()) })
	wildcard := strings.IndexAny(pattern, "*?[")
	if wildcard < 0 {
		if i, found := slices.BinarySearch(names, pattern); found {
			return names[i : i+1]
		}
		return nil
	}
	var matches []string
	compiled, prefix := pyre.NewGlob(pattern), pattern[:wildcard]
	for i, _ := slices.BinarySearch(names, prefix); i < len(names) && strings.HasPrefix(names[i], prefix); i++ {
		if compiled.Match(names[i]) {
			matches = append(matches, names[i])
		}
	}
	return matches
}

// globUnknown returns a name in each folder that cannot be listed and might hold a match. Reading it fails with the cause.
func globUnknown(env *tree.Env, pattern string) (names []string) {
	wildcard := strings.IndexAny(pattern, "*?[")
	if wildcard < 0 {
		return nil
	}
	for _, dir := range env.Unknown() {
		folder := strings.TrimPrefix(strings.ReplaceAll(dir.Path, "/", ".")+".", ".")
		if strings.HasPrefix(folder, pattern[:wildcard]) || strings.HasPrefix(pattern, folder) {
			names = append(names, folder+"*")
		}
	}
	return names
}

var slsNames memo[tree.Env, []string]

// namesOf returns the sorted names of the sls files among paths.
func namesOf(paths []string) []string {
	var names []string
	for _, file := range paths {
		if stem, ok := strings.CutSuffix(file, ".sls"); ok {
			names = append(names, strings.ReplaceAll(strings.TrimSuffix(stem, "/init"), "/", "."))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A memo keeps a value derived from an immutable object for as long as that object lives, so it needs no limit or
// expiry of its own. The value must not point to the object.
type memo[K, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(object *K, derive func() V) V {
	key := weak.Make(object)
	stored, ok := m.values.Load(key)
	if !ok {
		if stored, ok = m.values.LoadOrStore(key, derive()); !ok {
			runtime.AddCleanup(object, func(key weak.Pointer[K]) { m.values.Delete(key) }, key)
		}
	}
	v, _ := stored.(V)
	return v
}
