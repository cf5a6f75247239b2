package master

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"strait/internal/pyre"
	"strait/internal/tree"
	"strait/internal/value"
)

// enrolment is the files in which an operator says ahead of time which keys to accept or reject.
type enrolment struct {
	sign, reject *idList
	grainsDir    string
	grains       *sync.Map // of *idList, by the name of a file in grainsDir
}

func newEnrolment(c *TenantConfig) enrolment {
	return enrolment{sign: newIDList(c.AutosignFile), reject: newIDList(c.AutorejectFile), grainsDir: c.AutosignGrainsDir, grains: &sync.Map{}}
}

// An idList is a file with an id, a glob or a regular expression on each line. It is read again when it changes.
type idList struct {
	source *tree.Single
	plain  bool // no line is a pattern

	mu       sync.Mutex
	file     *tree.File
	exact    map[string]bool
	patterns []func(id string) (bool, error)
}

func newIDList(path string) *idList {
	if path == "" {
		return nil
	}
	return &idList{source: tree.WatchFile(path)}
}

// lists reports whether a line matches all of id. A nil list, or a missing file, lists nothing.
func (l *idList) lists(id string) (bool, error) {
	if l == nil {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := l.source.Current()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	if err == nil && file != l.file {
		err = l.read(file)
	}
	if err != nil {
		return false, err
	}
	for _, matches := range l.patterns {
		if ok, err := matches(id); ok || err != nil {
			return ok, err
		}
	}
	return l.exact[id], nil
}

func (l *idList) read(file *tree.File) error {
	lines, err := readList(file)
	if err != nil {
		return err
	}
	l.file, l.exact, l.patterns = file, map[string]bool{}, nil
	for _, line := range lines {
		// A plain name stands for itself. Salt would let its dots match any character, and so let in near misses.
		if l.exact[line] = true; l.plain || !strings.ContainsAny(line, `*?[]()+|\^${`) {
			continue
		}
		glob := pyre.NewGlob(line)
		l.patterns = append(l.patterns, func(id string) (bool, error) { return glob.Match(id), nil })
		if re, err := pyre.Compile(`\A(?:`+line+`)\Z`, 0); err == nil {
			l.patterns = append(l.patterns, re.Matches)
		}
	}
	return nil
}

// readList returns the lines of a file that are neither blank nor comments.
func readList(file *tree.File) (lines []string, err error) {
	if file.Mode()&0o002 != 0 {
		return nil, fmt.Errorf("%s decides which keys are accepted, and anyone may write to it", file.Origin())
	}
	text, err := file.Bytes()
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines, err
}

// listsGrain reports whether autosign_grains_dir has a file named after one of the grains, with its value on a line.
func (e enrolment) listsGrain(grains *value.Map) (bool, error) {
	if e.grainsDir == "" || grains.Len() == 0 {
		return false, nil
	}
	entries, err := os.ReadDir(e.grainsDir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return false, err
	}
	for _, entry := range entries {
		claimed := grains.Get(entry.Name())
		if claimed == nil {
			continue
		}
		list, _ := e.grains.LoadOrStore(entry.Name(), &idList{source: tree.WatchFile(filepath.Join(e.grainsDir, entry.Name())), plain: true})
		if listed, err := list.(*idList).lists(value.Str(claimed)); listed || err != nil {
			return listed, err
		}
	}
	return false, nil
}
