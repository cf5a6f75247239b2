package service

import (
	"bytes"
	"fmt"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	manager "github.com/kardianos/service"

	"strait/deploy"
)

const (
	systemd = "linux-systemd"
	// The package's units name these.
	packagedProgram = "/usr/bin/strait-minion"
	packagedConfig  = "/etc/strait/minion.yaml"
)

func underSystemd() bool { return manager.Platform() == systemd }

// plainPath needs no quoting in a unit, or in a shell command inside one.
var plainPath = regexp.MustCompile(`^[\w./+-]+$`)

// unit returns the package's unit, sandbox and all, with this machine's paths.
func (s *Service) unit(config string) (string, error) {
	for _, path := range []string{s.program, config} {
		if !plainPath.MatchString(path) {
			return "", fmt.Errorf("--start cannot put %q in a unit; use a path of letters, digits and . / + - _", path)
		}
	}
	text, err := deploy.MinionUnits.ReadFile("systemd/" + s.name + ".service")
	return strings.NewReplacer(
		packagedProgram+" "+s.command, s.program+" "+s.command+" --config "+config,
		packagedConfig, config,
		filepath.Dir(packagedConfig)+"/", filepath.Dir(config)+"/",
	).Replace(string(text)), err
}

// checkUnitReads refuses a unit that would run with another file than config.
func (s *Service) checkUnitReads(config string) error {
	text, err := run("systemctl", "cat", s.name+".service")
	if err == nil && !strings.Contains(text, config) {
		err = fmt.Errorf("the installed service %s does not read %s; give its file as --config, which \"systemctl cat %[1]s\" shows", s, config)
	}
	return err
}

// enableUnit has an installed unit start at boot. The library does that only for a unit that it installs.
func (s *Service) enableUnit() error {
	unit := s.name + ".service"
	if _, err := run("systemctl", "is-enabled", unit); err == nil {
		return nil
	}
	if _, err := run("systemctl", "enable", unit); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error {
		_, err := run("systemctl", "disable", unit)
		return err
	})
	return nil
}

// addRelayUser does what the package's script does. The user stays, as it does when the package is removed.
func addRelayUser() error {
	if _, err := user.Lookup(Relay.name); err == nil {
		return nil
	}
	_, err := run("useradd", "--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin", Relay.name)
	return err
}

func run(program string, args ...string) (string, error) {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", program, args[0], err, bytes.TrimSpace(out))
	}
	return string(out), nil
}
