package sls

import (
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// base returns an environment "base" made of the folders, the first on top.
func base(dirs ...string) Files {
	source := tree.Watch(map[string][]string{"base": dirs}, zap.NewNop())
	defer source.Close()
	return In(must(source.Current()))
}

// inputFor writes the files, and returns an input that renders a.sls among them.
func inputFor(t testing.TB, files map[string]string) *Input {
	return &Input{Files: base(write(t, files)), SaltEnv: "base", Path: "a.sls", SLS: "a", ID: "web01"}
}

func renderer(cfg Config) *Renderer { return must(New(cfg, zap.NewNop())) }

func mapOf(text string) *value.Map {
	m, _ := must(yaml.Load([]byte(text))).(*value.Map)
	return m
}

// shown returns a render's data as Python prints it, or its error.
func shown(result *Result, err error) string {
	if err != nil {
		return err.Error()
	}
	return value.Repr(result.Data)
}
