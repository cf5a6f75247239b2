package lab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// The ends of the range of Salt releases that Strait serves. Where they differ, Latest is the judge.
const (
	Oldest = "3005.1"
	Latest = "3008.6"
)

// Releases lists what scripts/salt-lab installs, oldest first.
var Releases = []string{Oldest, "3006.4", "3006.30", "3007.0", "3007.17", Latest}

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the project's folder; run this inside it: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// Root returns the project's top folder.
func Root(t T) string {
	t.Helper()
	root, err := moduleRoot()
	check(t, err)
	return root
}

var remembered sync.Map // of func() (string, error)

// once runs cmd the first time that key is seen, and returns its trimmed output every time.
func once(t T, key string, cmd *exec.Cmd) string {
	t.Helper()
	entry, _ := remembered.LoadOrStore(key, sync.OnceValues(func() (string, error) {
		out, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}))
	result, _ := entry.(func() (string, error))
	out, err := result()
	if err != nil {
		t.Fatalf("cannot %s: %v\n%s", key, err, out)
	}
	return out
}

// Build returns the path of cmd/NAME, built from the present source. It builds once in each test binary.
// A variable such as STRAIT_LAB_MINION names a program to use instead, to test one release against another.
func Build(t T, name string) string {
	t.Helper()
	if path := os.Getenv("STRAIT_LAB_" + strings.ToUpper(name)); path != "" {
		return path
	}
	dir := filepath.Join(Root(t), "bin", "lab")
	check(t, os.MkdirAll(dir, 0o755))
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(dir, name), "./cmd/"+name)
	cmd.Dir = Root(t)
	// Linking in the same folder makes the last step a rename, so test binaries that run side by side see whole files.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+dir)
	once(t, "build "+name, cmd)
	return filepath.Join(dir, name)
}

// Program returns the path of an installed program, which Debian has in the package pkg.
func Program(t T, name, pkg string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} { // only root has sbin in PATH
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed; run scripts/e2e, or: apt-get install %s", name, pkg)
	return ""
}

// Salt returns the command that runs one of a release's programs, such as "salt-key" or "python". The release "" is [Latest].
func Salt(t T, release, program string, args ...string) *exec.Cmd {
	t.Helper()
	release = cmp.Or(release, Latest)
	bin := once(t, "find Salt "+release, exec.Command(filepath.Join(Root(t), "scripts", "salt-lab"), "path", release))
	cmd := exec.Command(filepath.Join(bin, program), args...)
	// Without its cache of bytecode, Salt takes nearly three times as long to start.
	cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=", "PYTHONUTF8=1")
	return cmd
}

// Python runs the text of a script where a release of Salt can be imported, and returns its stdout.
func Python(t T, release, script, stdin string, args ...string) string {
	t.Helper()
	path := filepath.Join(WriteTree(t, Dir(t), map[string]string{"script.py": script}), "script.py")
	cmd := Salt(t, release, "python", append([]string{"-W", "ignore", path}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return Output(t, cmd)
}

// CheckRecording fails unless a Python script, run under a release, still prints what the file recording holds. With
// STRAIT_RECORD=1 in the environment, it writes the file anew.
func CheckRecording(t T, release, script, recording string) {
	t.Helper()
	printed := Output(t, Salt(t, release, "python", "-W", "ignore", script))
	if os.Getenv("STRAIT_RECORD") == "1" {
		check(t, os.WriteFile(recording, []byte(printed), 0o644))
	}
	if printed != ReadFile(t, recording) {
		t.Fatalf("%s is not what %s prints under Salt %s; run this test with STRAIT_RECORD=1, and read the change", recording, script, release)
	}
}
