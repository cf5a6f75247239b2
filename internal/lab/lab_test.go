//go:build linux

package lab_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestCleanUpEndsTheWholeGroup(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	var dir string
	err = lab.Do(func(t lab.T) {
		dir = lab.WriteTree(t, lab.Dir(t), map[string]string{"bin/run": "#!/bin/sh\nsleep 3600 &\necho started >&2\n"})
		cmd := exec.Command(dir + "/bin/run")
		cmd.Stdout = writer
		p := lab.Start(t, cmd)
		p.WaitFor("started")
		p.Wait()
	})
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(reader); err != nil { // it ends only when the orphan does
		t.Error(err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is still there: %v", err)
	}
}

func TestRun(t *testing.T) {
	got := lab.Run(t, exec.Command("sh", "-c", "echo out; echo err >&2; exit 3"))
	if want := (lab.Result{Stdout: "out\n", Stderr: "err\n", Code: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	for want, f := range map[string]func(lab.T){
		`did not log "ready", and ended with exit status 1`: func(t lab.T) { lab.Start(t, exec.Command("false")).WaitFor("ready") },
		"exit status 1":                func(t lab.T) { lab.Output(t, exec.Command("false")) },
		"apt-get install some-package": func(t lab.T) { lab.Program(t, "no-such-program", "some-package") },
		"192.0.2.1 is not on loopback": func(t lab.T) { lab.NewMinion(t, lab.MinionOptions{Master: "192.0.2.1:4506"}) },
		"salt is not on loopback": func(t lab.T) {
			lab.NewMinion(t, lab.MinionOptions{Config: map[string]any{"master": []string{"127.0.0.1:1", "salt"}}})
		},
	} {
		if err := lab.Do(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFreePortsDiffer(t *testing.T) {
	seen := map[int]bool{}
	for range 500 { // enough that chance alone would repeat one
		port := lab.FreePort(t)
		if seen[port] {
			t.Fatalf("port %d was given twice", port)
		}
		seen[port] = true
	}
}
