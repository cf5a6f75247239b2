// Package service installs, starts and stops services under systemd, launchd and Windows, and can put each back as it was.
//
//	s, err := service.Open(service.Relay, "/etc/strait/minion.yaml")
//	err = s.Start() // installs it first, if need be
//	if later != nil {
//		err = errors.Join(s.Withdraw(), s.Resume())
//	}
//
// It knows no other service manager.
package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	manager "github.com/kardianos/service"
)

// A Kind is one of the services that a minion may have.
type Kind struct {
	name, title string
	command     string // of this program; empty if the service is not ours
}

// The kinds of service.
var (
	Relay = Kind{"strait-relay", "Strait relay for the stock Salt minion", "relay"}
	Agent = Kind{"strait-minion", "Strait agent", "serve"}
	Stock = Kind{name: stockName()}
)

func stockName() string {
	if runtime.GOOS == "darwin" {
		return "com.saltstack.salt.minion"
	}
	return "salt-minion"
}

func (k Kind) String() string { return k.name }

// ErrNoSalt is the error of Open for a stock minion that is not installed.
var ErrNoSalt = errors.New("the service " + Stock.name + " is not installed; install Salt first, as " +
	"https://docs.saltproject.io/salt/install-guide/ says, or leave out --relay to run the agent, which has no states")

// A Service is one service, and what has been done to it.
type Service struct {
	Kind
	control manager.Service
	program string // where ours will run from

	wasInstalled, wasRunning bool
	touched                  bool
	undo                     []func() error // of installing and enabling
}

// Open looks a service up, and changes nothing. config is the file that one of ours will read.
func Open(kind Kind, config string) (*Service, error) {
	if !slices.Contains([]string{systemd, "darwin-launchd", "windows-service"}, manager.Platform()) {
		return nil, errors.New("--start needs systemd, launchd or Windows; leave it out, and start the service yourself")
	}
	if os.Geteuid() > 0 { // it is -1 on Windows
		return nil, errors.New("--start needs root")
	}
	s := &Service{Kind: kind}
	settings, err := s.settings(config)
	if err != nil {
		return nil, err
	}
	if s.control, err = manager.New(nil, settings); err != nil {
		return nil, err
	}
	status, err := s.control.Status() // any other error is a service that has failed
	s.wasInstalled, s.wasRunning = !errors.Is(err, manager.ErrNotInstalled), status == manager.StatusRunning
	switch {
	case kind == Stock && !s.wasInstalled:
		return nil, ErrNoSalt
	case kind != Stock && s.wasInstalled && underSystemd():
		return s, s.checkUnitReads(config)
	}
	return s, nil
}

func (s *Service) settings(config string) (*manager.Config, error) {
	if s.Kind == Stock {
		return &manager.Config{Name: s.name}, nil
	}
	var err error
	if s.program, err = lastingProgram(); err != nil {
		return nil, err
	}
	options := manager.KeyValue{"RunAtLoad": true, "OnFailure": "restart", "OnFailureDelayDuration": "5s"}
	if underSystemd() {
		if options["SystemdScript"], err = s.unit(config); err != nil {
			return nil, err
		}
	}
	return &manager.Config{
		Name: s.name, DisplayName: s.title, Description: s.title,
		Executable: s.program, Arguments: []string{s.command, "--config", config}, Option: options,
	}, nil
}

// Start installs the service if need be, has it start at boot, and starts or restarts it.
func (s *Service) Start() error {
	if !s.wasInstalled {
		if err := s.install(); err != nil {
			return fmt.Errorf("installing the service %s: %w", s, err)
		}
	} else if underSystemd() {
		if err := s.enableUnit(); err != nil {
			return err
		}
	}
	s.touched = true
	start := s.control.Start
	if s.wasRunning {
		start = s.control.Restart
	}
	if err := start(); err != nil {
		return fmt.Errorf("starting the service %s: %w; see %s", s, err, s.Log())
	}
	return nil
}

func (s *Service) install() error {
	if err := s.copyProgram(); err != nil {
		return err
	}
	if s.Kind == Relay && underSystemd() {
		if err := addRelayUser(); err != nil {
			return err
		}
	}
	s.undo = append(s.undo, s.control.Uninstall) // Install can fail halfway
	return s.control.Install()
}

// Withdraw stops a service that Start has touched, and undoes its installing and enabling.
func (s *Service) Withdraw() error {
	if s.touched {
		_ = s.control.Stop() // which fails for one that did not start
	}
	var failures []error
	for _, undo := range slices.Backward(s.undo) {
		failures = append(failures, undo())
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("removing the service %s: %w", s, err)
	}
	return nil
}

// Resume follows Withdraw. It starts the service again, if it was running at first.
func (s *Service) Resume() error {
	if !s.touched || !s.wasRunning {
		return nil
	}
	if err := s.control.Start(); err != nil {
		return fmt.Errorf("starting the service %s again: %w; see %s", s, err, s.Log())
	}
	return nil
}

// Log says where the service's log is.
func (s *Service) Log() string {
	switch {
	case underSystemd():
		return "journalctl -u " + s.name
	case s.Kind == Stock:
		return "Salt's log"
	case runtime.GOOS == "windows":
		return "the Application event log"
	}
	return filepath.Join("/var/log", s.name+".err.log")
}
