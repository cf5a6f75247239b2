package pyworker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// FindInterpreter returns the configured Python or, if there is none, the one that salt-run runs under.
func FindInterpreter(configured string) (string, error) {
	if configured != "" {
		return exec.LookPath(configured)
	}
	script, err := exec.LookPath("salt-run")
	if err != nil {
		return "", errors.New("salt-run is not on PATH; install Salt 3006 or later, or set salt_python")
	}
	if script, err = filepath.EvalSymlinks(script); err != nil {
		return "", err
	}
	text, err := os.ReadFile(script)
	if err != nil {
		return "", err
	}
	first, _, _ := strings.Cut(string(text), "\n")
	for word := range strings.FieldsSeq(strings.TrimPrefix(first, "#!")) {
		if strings.HasPrefix(filepath.Base(word), "python") {
			return exec.LookPath(word)
		}
	}
	// It is a shell script in Salt's own packages, and in a virtual environment whose path is long.
	for _, beside := range []string{"bin/python3", "python3"} {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(script), beside)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot tell which Python %s runs under; set salt_python", script)
}
