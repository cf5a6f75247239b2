// Package config reads TOML files strictly, and reports each fault by file and line.
//
//	var cfg struct {
//		Listen  []string        `toml:"listen"`
//		Timeout config.Duration `toml:"timeout"`
//	}
//	file, err := config.Load("edge.toml", &cfg)
//	...
//	if len(cfg.Listen) == 0 {
//		return file.Errorf([]string{"listen"}, "listen needs an address")
//	}
//
// Defaults are the caller's: a field that the file does not set keeps its value. Nothing is read from the environment.
package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/BurntSushi/toml"

	"strait/internal/textfile"
)

// A File is a configuration file that has been loaded. It remembers where each key was written.
type File struct {
	name string // as the user gave it, for messages
	dir  string // absolute
	root func() *place
	data func() map[string]any // see Value
	into reflect.Type          // what it was read into
}

// Load reads the file at path into the struct that into points to. A key that the struct lacks, or that differs from
// its field's name in letter case, is an error, as is a value of the wrong type.
func Load(path string, into any) (*File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w", err)
	}
	return Parse(path, text, into)
}

// Parse is Load for a text that is yet to be written at path.
func Parse(path string, text []byte, into any) (*File, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	f := &File{name: path, dir: dir}
	if err := f.decode(decodeText(text), into); err != nil {
		return nil, err
	}
	return f, nil
}

// ParseUnnamed is Parse for a text that is in no file, and that nobody sees. Its errors name no line, and it has no paths.
func ParseUnnamed(text string, into any) (*File, error) {
	f := &File{}
	if err := f.decode(decodeText([]byte(text)), into); err != nil {
		return nil, err
	}
	return f, nil
}

func decodeText(raw []byte) string {
	return strings.ReplaceAll(string(textfile.Decode(raw)), "\r\n", "\n")
}

func (f *File) decode(text string, into any) error {
	var whole toml.Primitive
	var data map[string]any
	meta, err := toml.Decode(text, &whole)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		return fmt.Errorf("%s:%d: %s", f.name, syntaxLine(text, syntax.Position), syntax.Message)
	}
	if err == nil {
		err = meta.PrimitiveDecode(whole, &data)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}

	f.remember(text)
	f.into = reflect.TypeOf(into)
	if err := f.check(nil, data, reflect.TypeOf(into)); err != nil {
		return err
	}
	if err := meta.PrimitiveDecode(whole, into); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

// remember keeps a valid text, to find lines and values in when they are asked for.
func (f *File) remember(text string) {
	f.root = sync.OnceValue(func() *place { return locate(text) })
	f.data = sync.OnceValue(func() (data map[string]any) { // afresh, since unmarshalers may change what they are given
		_, _ = toml.Decode(text, &data)
		return data
	})
}

// Unabridge gives f the whole of a valid text, of which it has parsed only some tables. Lines and values are then the
// whole text's.
func (f *File) Unabridge(text string) { f.remember(strings.ReplaceAll(text, "\r\n", "\n")) }

// syntaxLine counts lines itself, because the library blames the next line for a newline that came too soon.
func syntaxLine(text string, at toml.Position) int {
	return 1 + strings.Count(text[:max(0, min(at.Start, len(text)))], "\n")
}

// Name returns the path that the file was loaded from.
func (f *File) Name() string { return f.name }

// Path makes absolute a path that was written in the file, relative to the file's folder. The empty path stays empty.
func (f *File) Path(p string) string {
	if p == "" || filepath.IsAbs(p) {
		return p
	}
	return filepath.Join(f.dir, p)
}

// Has reports whether the file sets key.
func (f *File) Has(key ...string) bool {
	_, found := f.root().find(key)
	return found
}

// Keys returns the keys of a table in the order they were written, which a Go map forgets, or nil if there is no such table.
func (f *File) Keys(table ...string) []string {
	if p, found := f.root().find(table); found {
		return slices.Clone(p.names)
	}
	return nil
}

// Line returns the line of key. For a key that the file lacks, it is the line of the nearest table around it.
func (f *File) Line(key ...string) int {
	p, _ := f.root().find(key)
	return p.line
}

// Errorf returns an error that starts with the file and the line of key. Items of an array count from zero, so the
// names of the third route are {"route", "2", "names"}. The format may use %w.
func (f *File) Errorf(key []string, format string, a ...any) error {
	if f.name == "" {
		return fmt.Errorf(format, a...)
	}
	return fmt.Errorf("%s:%d: %w", f.name, f.Line(key...), fmt.Errorf(format, a...))
}

// A KeyError is a fault in the value of a key, found by a package that does not know the file. The caller that has
// the [File] adds the line.
type KeyError struct {
	Key string
	Err error
}

// KeyErrorf returns a [*KeyError] whose text is the format's alone. The format may use %w.
func KeyErrorf(key, format string, a ...any) error { return &KeyError{key, fmt.Errorf(format, a...)} }

func (e *KeyError) Error() string { return e.Err.Error() }
func (e *KeyError) Unwrap() error { return e.Err }
