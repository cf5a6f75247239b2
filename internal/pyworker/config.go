package pyworker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"strait/internal/config"
	"strait/internal/egress"
)

// Config is the keys of a tenant's table that concern Python. All are the host's to set.
type Config struct {
	Mode             Mode        `toml:"python"`
	ExtensionModules string      `toml:"extension_modules"`
	ModuleDirs       []string    `toml:"module_dirs"`
	RunnerDirs       []string    `toml:"runner_dirs"`
	Egress           egress.List `toml:"egress"`

	PythonTimeout  config.Duration `toml:"python_timeout"`   // of a call that is not Long
	PythonIdleTime config.Duration `toml:"python_idle_time"` // after which a worker ends
	PythonWorkers  int             `toml:"python_workers"`   // for each kind of call
	PythonMemory   config.Size     `toml:"python_memory"`    // of one sandbox
	PythonDisk     config.Size     `toml:"python_disk"`      // of the folder that persists
}

// SetDefaults fills in what the table leaves out.
func (c *Config) SetDefaults() {
	c.Mode = cmp.Or(c.Mode, Off)
	c.PythonTimeout = cmp.Or(c.PythonTimeout, config.Duration(time.Minute))
	c.PythonIdleTime = cmp.Or(c.PythonIdleTime, config.Duration(5*time.Minute))
	c.PythonWorkers = cmp.Or(c.PythonWorkers, 16)
	c.PythonMemory = cmp.Or(c.PythonMemory, 1<<30)
	c.PythonDisk = cmp.Or(c.PythonDisk, 256<<20)
}

// CompletePython checks the keys, and makes their paths absolute.
func (c *Config) CompletePython(file *config.File, errorf config.TableErrorf) error {
	if c.PythonWorkers < 0 {
		return errorf("python_workers", "python_workers must be at least 1")
	}
	c.ExtensionModules = file.Path(c.ExtensionModules)
	for key, folders := range map[string][]string{"module_dirs": c.ModuleDirs, "runner_dirs": c.RunnerDirs} {
		if slices.Contains(folders, "") {
			return errorf(key, "%s has an empty path", key)
		}
		for i := range folders {
			folders[i] = file.Path(folders[i])
		}
	}
	return nil
}

// ModuleFolders returns the folders that the keys name.
func (c *Config) ModuleFolders() []string {
	folders := slices.Concat(c.ModuleDirs, c.RunnerDirs)
	if c.ExtensionModules != "" {
		folders = append(folders, c.ExtensionModules)
	}
	return folders
}

// A Mode says whether a tenant's Python runs, and how it is confined.
type Mode string

// The modes.
const (
	Off     Mode = "off"
	Sandbox Mode = "sandbox"
	Host    Mode = "host" // unconfined, as under salt-master
)

// UnmarshalText refuses a name that is not a mode's.
func (m *Mode) UnmarshalText(text []byte) error {
	*m = Mode(text)
	if *m != Off && *m != Sandbox && *m != Host {
		return fmt.Errorf(`%q is not "off", "sandbox" or "host"`, text)
	}
	return nil
}
