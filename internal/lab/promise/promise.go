// Package promise fails a test when a name that users rely on disappears.
//
//	func TestPromises(t *testing.T) { promise.Keep(t, promise.Commands(rootCommand())) }
//
// The names are listed in the package's testdata/promised.txt. New ones fail nothing, and are added before a release:
//
//	go test ./cmd/... ./compat ./internal/api ./internal/minion -run Promises -update
//
// Nothing here takes a name off a list.
package promise

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const list = "testdata/promised.txt"

var update = flag.Bool("update", false, "add new names to "+list)

// Keep checks that each line of the list is among those that describe today's code. A line that ends in " {a b}" is a
// set of fields, and is also kept by one with more.
func Keep(t *testing.T, today ...[]string) {
	t.Helper()
	text, err := os.ReadFile(list)
	if err != nil && (!*update || !errors.Is(err, fs.ErrNotExist)) {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	have := slices.Concat(today...)
	for _, line := range broken(promised, have) {
		t.Errorf("released, and now gone or changed: %s", line)
	}
	if *update {
		all := slices.Compact(slices.Sorted(slices.Values(append(promised, have...))))
		if err := os.WriteFile(list, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func broken(promised, have []string) []string {
	return slices.DeleteFunc(slices.Clone(promised), func(old string) bool {
		return slices.ContainsFunc(have, func(line string) bool { return keeps(line, old) })
	})
}

func keeps(line, old string) bool {
	subject, fields := split(line)
	oldSubject, oldFields := split(old)
	return subject == oldSubject && !slices.ContainsFunc(oldFields, func(f string) bool { return !slices.Contains(fields, f) })
}

// Set returns the line for a set of fields.
func Set(subject string, fields []string) string {
	return subject + " {" + strings.Join(slices.Compact(slices.Sorted(slices.Values(fields))), " ") + "}"
}

func split(line string) (subject string, fields []string) {
	subject, set, _ := strings.Cut(line, " {")
	return subject, strings.Fields(strings.TrimSuffix(set, "}"))
}

// Commands describes a command and those below it, with their aliases and the flags that each takes, hidden or not.
func Commands(cmd *cobra.Command) (lines []string) {
	lines = append(lines, "command "+cmd.CommandPath())
	for _, alias := range cmd.Aliases {
		lines = append(lines, "command "+cmd.Parent().CommandPath()+" "+alias)
	}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		line := "flag " + cmd.CommandPath()
		if cmd.PersistentFlags().Lookup(f.Name) != nil {
			line += " ..."
		}
		var takes string
		if f.NoOptDefVal == "" {
			takes = " VALUE"
		}
		lines = append(lines, line+" --"+f.Name+takes)
		if f.Shorthand != "" {
			lines = append(lines, line+" -"+f.Shorthand+" is --"+f.Name)
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, Commands(sub)...)
	}
	return lines
}

// Keys describes the TOML keys that a T is read from.
func Keys[T any]() []string { return keys("key ", reflect.TypeFor[T]()) }

func keys(path string, t reflect.Type) (lines []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return keys(path, t.Elem())
	case reflect.Map:
		return keys(path+"*.", t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if name == "" && field.Anonymous {
				lines = append(lines, keys(path, field.Type)...)
			} else if name != "" && name != "-" {
				lines = append(append(lines, path+name), keys(path+name+".", field.Type)...)
			}
		}
	}
	return lines
}
