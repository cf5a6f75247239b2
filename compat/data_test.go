package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"strait/internal/lab"
)

// Each folder in testdata was written by a release, through scripts/release-data.
func eachRelease(t *testing.T, test func(s site)) {
	found, _ := filepath.Glob("testdata/*/answers.txtar")
	if len(found) == 0 {
		t.Fatal("testdata has no release")
	}
	for _, path := range found {
		release := filepath.Dir(path)
		t.Run(filepath.Base(release), func(t *testing.T) { test(copySite(t, release)) })
	}
}

func TestReleasedDataFolderServes(t *testing.T) {
	t.Parallel()
	eachRelease(t, site.serves)
}

func TestReleasedBackupRestores(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(s site) {
		s.check(os.RemoveAll(filepath.Join(s.dir, "data")))
		restore := "restore strait.backup"
		if strings.HasPrefix(lab.ReadFile(s.t, s.dir, "strait.backup"), "age-") { // a plain backup needs no old key
			s.check(os.Rename(filepath.Join(s.dir, "store.key"), filepath.Join(s.dir, "old.key")))
			restore += " --identity old.key"
		}
		lab.WriteTree(s.t, s.dir, map[string]string{"store.key": strings.Repeat("0123", 16)})
		s.master(restore)
		s.serves()
	})
}

func TestReleasedDataFolderIsSealed(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(s site) {
		s.master("pki seal")
		s.wantSealed()
		lab.Start(s.t, s.command("master", "serve")).WaitFor("serving")
		s.answersAsTheReleaseDid()
	})
}

// wantSealed looks in the database's files for a private key, a job's argument, the mine, a grain and a tenant's settings.
func (s site) wantSealed() {
	files, _ := filepath.Glob(filepath.Join(s.dir, "data", "strait.db*"))
	for _, file := range files {
		content := lab.ReadFile(s.t, file)
		for _, secret := range []string{"PRIVATE KEY", "naïve", "192.0.2.7", "saltversion", "max_minions"} {
			if strings.Contains(content, secret) {
				s.t.Errorf("%s has %q in the clear", filepath.Base(file), secret)
			}
		}
	}
}

func TestARestoreKeepsWhatAReleaseRevoked(t *testing.T) {
	t.Parallel()
	found, _ := filepath.Glob("testdata/*/earlier.backup")
	if len(found) == 0 {
		t.Fatal("no release has an earlier backup")
	}
	for _, path := range found {
		s := copySite(t, filepath.Dir(path))
		got := lab.Run(t, s.command("master", "restore --force earlier.backup"))
		for _, line := range []string{`keys that .*: rejected01\n`, `grains that .*: gone01\n`, `tokens that .*: \w{12}`, `users that .*: gone\n`} {
			if got.Code != 0 || !regexp.MustCompile(line).MatchString(got.Stderr) {
				t.Errorf("%s: nothing like %q was kept out: %+v", path, line, got)
			}
		}
	}
}

// A site is a copy of what a release left, moved to free ports.
type site struct {
	t                *testing.T
	dir, listen, api string
}

var loopback = regexp.MustCompile(`127\.0\.0\.1:\d+`)

func copySite(t *testing.T, release string) site {
	s := site{t, lab.Dir(t), lab.FreeAddr(t), lab.FreeAddr(t)}
	s.check(os.CopyFS(s.dir, os.DirFS(release)))
	moved := func(name string) string { return loopback.ReplaceAllString(lab.ReadFile(t, s.dir, name), s.listen) }
	lab.WriteTree(t, s.dir, map[string]string{
		"master.toml":           moved("master.toml") + fmt.Sprintf("[api]\nlisten = %q\n", s.api),
		"web01/minion.yaml":     moved("web01/minion.yaml"),
		"pending01/minion.yaml": moved("pending01/minion.yaml"),
	})
	return s
}

func (s site) serves() {
	lab.Start(s.t, s.command("master", "serve")).WaitFor("serving")
	s.answersAsTheReleaseDid()
	if strings.Contains(lab.ReadFile(s.t, s.dir, "master.toml"), "store_key") {
		s.wantSealed()
	}

	// web01 has the master's key on file, and verifies its signature. Its grains come from three sources.
	s.hasFacts("web01", `[["web", "café"], "prod", "north"]`)
	lab.Start(s.t, s.command("minion", "serve --config web01/minion.yaml"))
	const asUser = "run --username deploy --url http://"
	lab.Eventually(s.t, "web01 to run a user's job", func() bool {
		return lab.Run(s.t, s.command("master", asUser+s.api+" web01 test.ping")).Code == 0
	})
	if got := lab.Run(s.t, s.command("master", asUser+s.api+" web01 grains.items")); got.Code == 0 {
		s.t.Errorf("the user has gained a right: %+v", got)
	}

	// The token enrols an id that fits it. web01's signed grain is good, but not for another minion.
	signed := regexp.MustCompile(`straitsig\S+`).FindString(lab.ReadFile(s.t, s.dir, "web01/minion.yaml"))
	lab.WriteTree(s.t, s.dir, map[string]string{"new01/minion.yaml": fmt.Sprintf(
		"{id: new01, master: %q, ssl: false, autosign_grains: [strait_join], grains: {strait_join: %s, strait_signed: %s}}",
		s.listen, lab.ReadFile(s.t, s.dir, "token"), signed)})
	s.hasFacts("new01", `[null, "test", null]`)

	// No master has yet seen this one's signed grain.
	s.master("key -y -a pending01")
	s.hasFacts("pending01", `[null, null, "south"]`)
}

func (s site) answersAsTheReleaseDid() {
	for _, answer := range txtar.Parse([]byte(lab.ReadFile(s.t, s.dir, "answers.txtar"))).Files {
		got, want := s.master(answer.Name), string(answer.Data)
		if !holds(decode(got), decode(want)) {
			s.t.Errorf("master %s:\n%s\nlacks some of:\n%s", answer.Name, got, want)
		}
	}
}

// hasFacts signs a minion in, and checks the trusted grains that its pillar was made with.
func (s site) hasFacts(id, want string) {
	got := lab.Output(s.t, s.command("minion", "call pillar.get facts --out=json --config "+id+"/minion.yaml"))
	if want = `{"local": ` + want + "}"; fmt.Sprint(decode(got)) != fmt.Sprint(decode(want)) {
		s.t.Errorf("%s: got %s, want %s", id, got, want)
	}
}

func (s site) master(line string) string { return lab.Output(s.t, s.command("master", line)) }

func (s site) command(program, line string) *exec.Cmd {
	cmd := exec.Command(lab.Build(s.t, program), strings.Fields(line)...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "TZ=UTC", "STRAIT_CONFIG=master.toml", "STRAIT_TENANT=acme", "STRAIT_PASSWORD=a password for tests")
	return cmd
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// decode returns the data of JSON, and other text as it is.
func decode(text string) (data any) {
	if json.Unmarshal([]byte(text), &data) != nil {
		return strings.TrimSpace(text)
	}
	return data
}

// holds reports whether got has all that want has. A later release may add fields, and a restore adds to the audit log.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, ok := got.(map[string]any)
		for name, v := range want {
			field, has := fields[name]
			ok = ok && has && holds(field, v)
		}
		return ok
	case []any:
		items, ok := got.([]any)
		for _, v := range want {
			ok = ok && slices.ContainsFunc(items, func(item any) bool { return holds(item, v) })
		}
		return ok
	}
	return got == want
}
