package minion

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"strait/auth"
	"strait/internal/minion/agent"
	"strait/internal/textfile"
	"strait/internal/value"
)

// dropInName is our file among the stock minion's.
const dropInName = "strait.conf"

// SaltDir returns the stock minion's configuration folder, as Salt finds it.
func SaltDir() string { return cmp.Or(os.Getenv("SALT_CONFIG_DIR"), systemSaltDir()) }

func systemSaltDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("ProgramData"), "Salt Project", "Salt", "conf")
	}
	return "/etc/salt"
}

// A stockMinion is what we need to know of the Salt minion on this machine.
type stockMinion struct {
	dir, dropIn string
	id, pkiDir  string
	suite       auth.Suite
	settings    *value.Map        // from all of its files
	later       map[string]string // by key, the file that is read after the drop-in and sets it
}

// readStockMinion reads the configuration in dir, which need not exist yet.
func readStockMinion(dir string) (*stockMinion, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &stockMinion{dir: dir, dropIn: filepath.Join(dir, "minion.d", dropInName), settings: &value.Map{}, later: map[string]string{}}
	paths := []string{filepath.Join(dir, "minion")}
	entries, _ := os.ReadDir(filepath.Dir(s.dropIn))
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".conf") {
			paths = append(paths, filepath.Join(dir, "minion.d", e.Name()))
		}
	}
	for _, path := range paths {
		text, err := textfile.Read(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		f, err := parseFile(path, text)
		if err != nil {
			return nil, err
		}
		for key, v := range f.root.All() {
			if s.settings.Set(key, v); path > s.dropIn {
				s.later[value.Str(key)] = path
			}
		}
	}
	if s.suite, err = auth.ParseSuite(s.settings.Text("encryption_algorithm"), s.settings.Text("signing_algorithm")); err != nil {
		return nil, fmt.Errorf("the stock minion in %s: %w", dir, err)
	}
	root := s.settings.Text("root_dir")
	s.pkiDir = underRoot(root, cmp.Or(s.settings.Text("pki_dir"), filepath.Join(systemSaltDir(), "pki", "minion")))
	if id := s.settings.Get("id"); value.Truth(id) {
		s.id = value.Str(id)
	} else {
		s.id = defaultID(dir, underRoot(root, systemSaltDir()))
	}
	return s, nil
}

// identify makes a relay's configuration speak as the stock minion, if it has no key of its own.
func (c *Config) identify() error {
	if _, err := os.Stat(filepath.Join(c.Agent.PKIDir, agent.KeyFile)); err == nil || !c.isRelay {
		return nil
	}
	stock, err := readStockMinion(cmp.Or(c.saltDir, SaltDir()))
	if err == nil {
		c.Agent.ID, c.Agent.PKIDir, c.Agent.Suite = stock.id, stock.pkiDir, stock.suite
	}
	return err
}
