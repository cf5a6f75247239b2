package enrol

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"strait/internal/config"
	"strait/internal/pyre"
	"strait/internal/textfile"
	"strait/internal/tree"
	"strait/internal/value"
)

// Lists are the files in which an operator says ahead of time which keys to accept or reject.
type Lists struct {
	sign, reject *idList
	grainsDir    string
	grains       *sync.Map // of *idList, by the name of a file in grainsDir
}

// NewLists returns the lists that a configuration names, and reads none yet.
func NewLists(c *Config) *Lists {
	e := &Lists{sign: newIDList(c.AutosignFile), reject: newIDList(c.AutorejectFile), grainsDir: c.AutosignGrainsDir, grains: &sync.Map{}}
	if e.reject != nil {
		e.reject.strict = true
	}
	return e
}

// CheckLists returns the faults of autosign_file, autoreject_file and autosign_grains_dir, as they are now.
func (c *HostConfig) CheckLists(errorf config.TableErrorf) error {
	var faults []error
	check := func(key, path string, plain bool) {
		list := &idList{source: tree.WatchFile(path), plain: plain, strict: true}
		if _, err := list.lists(""); err != nil {
			faults = append(faults, errorf(key, "%s: %w", key, err))
		}
	}
	if c.AutosignFile != "" {
		check("autosign_file", c.AutosignFile, false)
	}
	if c.AutorejectFile != "" {
		check("autoreject_file", c.AutorejectFile, false)
	}
	if c.AutosignGrainsDir != "" {
		entries, err := os.ReadDir(c.AutosignGrainsDir)
		if err != nil {
			return errors.Join(append(faults, errorf("autosign_grains_dir", "autosign_grains_dir: %w", err))...)
		}
		for _, entry := range entries {
			if !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
				check("autosign_grains_dir", filepath.Join(c.AutosignGrainsDir, entry.Name()), true)
			}
		}
	}
	return errors.Join(faults...)
}

// An idList is a file with an id, a glob or a regular expression on each line. It is read again when it changes.
type idList struct {
	source *tree.Single
	plain  bool // no line is a pattern
	strict bool // a missing file is an error, and so is a line that cannot match what it evidently means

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

// lists reports whether a line matches all of id. A nil list lists nothing.
func (l *idList) lists(id string) (bool, error) {
	if l == nil {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := l.source.Current()
	if errors.Is(err, os.ErrNotExist) && !l.strict {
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
	if i := slices.IndexFunc(lines, decorated.MatchString); i >= 0 && l.strict && !l.plain {
		return fmt.Errorf("%s: the line %.200q would match no id; write one id or pattern on each line, "+
			"without quotes, commas, a dash before it or a comment after it", file.Origin(), lines[i])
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

// decorated matches a line that was written as in YAML, CSV or a shell. The comma of a regular expression's {1,3} is none.
var decorated = regexp.MustCompile(`^["'‘“]|\s|^[^{[(]*[,;]`)

// readList returns the lines of a file that are neither blank nor comments.
func readList(file *tree.File) (lines []string, err error) {
	if file.Mode()&0o002 != 0 {
		return nil, fmt.Errorf("%s decides which keys are accepted, and anyone may write to it", file.Origin())
	}
	saved, err := file.Bytes()
	if err != nil {
		return nil, err
	}
	if lines, err = textfile.Entries(saved); err != nil {
		return nil, fmt.Errorf("%s %w", file.Origin(), err)
	}
	return lines, nil
}

// listsGrain reports whether autosign_grains_dir has a file named after one of the grains, with its value on a line.
func (e *Lists) listsGrain(grains *value.Map) (bool, error) {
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
