package service

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"strait/internal/disk"
)

// lastingProgram returns where a service should run this program from. A download in /tmp or a home folder would not
// last, could be replaced by its owner, and is hidden from the relay's unit.
func lastingProgram() (string, error) {
	self, err := os.Executable()
	if runtime.GOOS == "windows" {
		return filepath.Join(os.Getenv("ProgramFiles"), "Strait", "strait-minion.exe"), err
	}
	if strings.HasPrefix(self, "/usr/") || strings.HasPrefix(self, "/opt/") {
		return self, err
	}
	return "/usr/local/bin/strait-minion", err
}

// copyProgram puts this program where the service runs it from, unless it is there.
func (s *Service) copyProgram() error {
	self, err := os.Executable()
	if err != nil || strings.EqualFold(self, s.program) {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	if _, err := os.Lstat(s.program); errors.Is(err, fs.ErrNotExist) {
		s.undo = append(s.undo, func() error { return os.RemoveAll(s.program) })
	}
	if err := os.MkdirAll(filepath.Dir(s.program), 0o755); err != nil {
		return err
	}
	err = disk.Replace(s.program, 0o755, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
	if err != nil {
		return err
	}
	return os.Chmod(s.program, 0o755) // whatever the umask
}
