package pyworker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/tree"
)

func poolOver(t *testing.T, c Config, files map[string]string) (*Pool, *tree.Env) {
	source := tree.Watch(map[string][]string{"base": {lab.WriteTree(t, t.TempDir(), files)}}, zap.NewNop())
	t.Cleanup(source.Close)
	snapshot, err := source.Current()
	if err != nil {
		t.Fatal(err)
	}
	c.SetDefaults()
	p := New(&c, Options{
		Interpreter: "/no/such/python", Dir: filepath.Join(t.TempDir(), "python"), Log: zap.NewNop(),
		Files: source.Current, Folders: func() []string { return nil },
	})
	t.Cleanup(p.Close)
	return p, snapshot.Env("base")
}

func TestCallsThatCannotRun(t *testing.T) {
	off, _ := poolOver(t, Config{}, nil)
	if _, err := off.Call(t.Context(), Call{}); !errors.Is(err, ErrOff) {
		t.Errorf("with Python off: %v", err)
	}
	p, _ := poolOver(t, Config{Mode: Host}, nil)
	for depth, want := range map[int]string{MaxDepth: "/no/such/python", MaxDepth + 1: "inside one another"} {
		if _, err := p.Call(t.Context(), Call{Depth: depth}); !errors.Is(err, ErrFailed) || !strings.Contains(err.Error(), want) || p.Workers() > 0 {
			t.Errorf("at depth %d: %v", depth, err)
		}
	}
}

func TestOwnModulesNeedNoWorkerAndNoFile(t *testing.T) {
	folder := lab.WriteTree(t, t.TempDir(), map[string]string{"modules/c.py": "", "runners/no.py": ""})
	p, _ := poolOver(t, Config{Mode: Sandbox, ExtensionModules: folder}, map[string]string{
		"_modules/a.py": "", "_modules/b/__init__.py": "", "_modules/b/no.py": "", "_modules/no.txt": "", "_modules2/no.py": "", "modules/no.py": "",
	})
	if names, err := p.OwnModules("modules"); err != nil || !slices.Equal(names, []string{"a", "b", "c"}) {
		t.Errorf("got %v, %v", names, err)
	}
	if _, err := os.Stat(p.options.Dir); err == nil {
		t.Error("an unused pool has made a folder")
	}
}

func TestWorkspacesAreRemovedOnlyWhenAbandoned(t *testing.T) {
	first, env := poolOver(t, Config{Mode: Host}, map[string]string{"a/b.sls": "x"})
	lab.WriteTree(t, first.options.Dir, map[string]string{"run-killed/python/x": ""})
	second := New(first.config, first.options)
	for _, p := range []*Pool{first, second} {
		if dir, err := p.Folder(env); err != nil || lab.ReadFile(t, dir, "a/b.sls") != "x" {
			t.Fatal(err)
		}
	}
	for want, next := range []*Pool{first, second} {
		if left, _ := os.ReadDir(first.options.Dir); len(left) != 2-want {
			t.Errorf("%d pools have %v", 2-want, left)
		}
		next.Close()
	}
}

func TestASlowCallLetsAnotherBegin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quick := min(runtime.GOMAXPROCS(0), maxQuickCalls)
		qs, start := &queues{workers: quick + 1}, time.Now()
		run := func(c Call, after time.Duration) {
			t.Helper()
			turn, err := qs.wait(context.Background(), c)
			if err != nil || time.Since(start) != after {
				t.Fatalf("%+v began after %v, %v", c, time.Since(start), err)
			}
			turn.begin(false)
			t.Cleanup(turn.end)
		}
		for range quick {
			run(Call{}, 0)
		}
		for _, other := range []Call{{Long: true}, {Login: true}, {Depth: 1}} {
			run(other, 0)
		}
		run(Call{}, slowCall)
		if _, err := qs.wait(context.Background(), Call{Timeout: time.Minute}); !errors.Is(err, ErrFailed) {
			t.Errorf("one more than python_workers: %v", err)
		}
	})
}

func TestTheInterpreterIsThatOfSaltRun(t *testing.T) {
	for script, want := range map[string]string{
		"#!DIR/venv/python3.11 -s\n": "venv/python3.11",
		"#!/usr/bin/env python3\n":   "python3",
		"#!/bin/sh\nexec python\n":   "bin/python3",
	} {
		dir, _ := filepath.EvalSymlinks(t.TempDir())
		lab.WriteTree(t, dir, map[string]string{
			"salt-run": strings.ReplaceAll(script, "DIR", dir), "venv/python3.11": "#!/", "python3": "#!/", "bin/python3": "#!/",
		})
		t.Setenv("PATH", dir)
		if got, err := FindInterpreter(""); err != nil || got != filepath.Join(dir, want) {
			t.Errorf("%q gave %q, %v", script, got, err)
		}
	}
}
