package router

import (
	"fmt"
	"strconv"
	"strings"

	"strait/internal/config"
)

// A place is where in a configuration something was written. Its line is looked
// up only for a message.
type place struct {
	file       *config.File // nil unless loaded
	table, key string
	item       int // of an array of tables, from 1; or else 0
}

func (p place) at(key string) place {
	if p.table == "" {
		p.table = key
	} else {
		p.key = key
	}
	return p
}

func (p place) path() []string {
	path := []string{p.table}
	if p.item > 0 {
		path = append(path, strconv.Itoa(p.item-1))
	}
	if p.key != "" {
		path = append(path, p.key)
	}
	return path
}

// A fault is an error in a configuration, with the files that have a part in it.
type fault struct {
	error
	files []*config.File
}

func (f *fault) Unwrap() error { return f.error }

// errorf starts its message with p. An argument may be another place.
func (p place) errorf(format string, a ...any) error {
	f := &fault{files: []*config.File{p.file}}
	for i, arg := range a {
		if other, ok := arg.(place); ok {
			a[i], f.files = other.seenFrom(p), append(f.files, other.file)
		}
	}
	if p.file == nil {
		f.error = fmt.Errorf("%s: %w", p, fmt.Errorf(format, a...))
	} else {
		f.error = p.file.Errorf(p.path(), format, a...)
	}
	return f
}

func (p place) String() string { return p.seenFrom(place{}) }

func (p place) seenFrom(other place) string {
	switch p.file {
	case nil:
		return strings.Join(p.path(), ".")
	case other.file:
		return fmt.Sprintf("line %d", p.file.Line(p.path()...))
	}
	return fmt.Sprintf("%s:%d", p.file.Name(), p.file.Line(p.path()...))
}
