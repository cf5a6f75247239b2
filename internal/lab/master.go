package lab

import (
	"maps"
	"os/exec"
	"path/filepath"
)

// MasterOptions describes a stock master. The zero value is the latest release, on tcp, with nothing to serve.
type MasterOptions struct {
	Release   string
	Transport string            // "tcp" if empty, or "zeromq"
	Files     map[string]string // the base environment of file_roots
	Pillar    map[string]string // and of pillar_roots
	Config    map[string]any    // more settings, which win over the lab's
	PKI       map[string]string // files for its PKI folder; a new key pair unless master.pem is one
}

// A Master is a stock master's folder and, once started, its daemon.
type Master struct {
	*Process
	Addr        string // of the request port, on loopback
	PublishAddr string
	Dir         string // its root_dir, which holds srv/salt and srv/pillar
	ConfigDir   string
	PKIDir      string

	t       T
	release string
}

// NewMaster lays out a master's folder, and starts nothing.
func NewMaster(t T, o MasterOptions) *Master {
	t.Helper()
	dir := Dir(t)
	m := &Master{
		Dir: dir, ConfigDir: filepath.Join(dir, "etc/salt"), PKIDir: filepath.Join(dir, "etc/salt/pki/master"),
		t: t, release: o.Release,
	}
	settings := commonSettings(t, dir, o.Transport)
	maps.Copy(settings, map[string]any{
		"interface": "127.0.0.1", "ret_port": FreePort(t), "publish_port": FreePort(t),
		"pki_dir":      "/etc/salt/pki/master", // taken as inside root_dir
		"file_roots":   map[string][]string{"base": {WriteTree(t, filepath.Join(dir, "srv/salt"), o.Files)}},
		"pillar_roots": map[string][]string{"base": {WriteTree(t, filepath.Join(dir, "srv/pillar"), o.Pillar)}},
		"timeout":      30, "worker_threads": 1,
		// 3008 counts its workers here instead, and on ZeroMQ crashes if the pools are turned off.
		"worker_pools": map[string]any{"default": map[string]any{"worker_count": 1, "commands": []string{"*"}}},
	})
	maps.Copy(settings, o.Config)
	request, _ := settings["ret_port"].(int)
	publish, _ := settings["publish_port"].(int)
	m.Addr, m.PublishAddr = loopback(request), loopback(publish)
	writeSettings(t, m.ConfigDir, "master", settings)
	writePKI(t, m.PKIDir, "master", o.PKI)
	return m
}

// StartMaster is [NewMaster] and [Master.Start].
func StartMaster(t T, o MasterOptions) *Master {
	t.Helper()
	m := NewMaster(t, o)
	m.Start()
	return m
}

// Start starts the daemon, or starts it again after Stop or Kill, and waits until it listens on both ports.
func (m *Master) Start() {
	m.t.Helper()
	m.Process = Start(m.t, m.Command("salt-master", "--log-level=info"))
	m.WaitListening(m.Addr)
	m.WaitListening(m.PublishAddr)
}

// Accept files a minion's public key as accepted, far quicker than salt-key can.
func (m *Master) Accept(id, publicKey string) {
	m.t.Helper()
	WriteTree(m.t, m.PKIDir, map[string]string{"minions/" + id: publicKey})
}

// Salt runs salt against this master.
func (m *Master) Salt(args ...string) Result {
	m.t.Helper()
	return Run(m.t, m.Command("salt", args...))
}

// Command returns the command that runs one of Salt's programs with this master's configuration.
func (m *Master) Command(program string, args ...string) *exec.Cmd {
	m.t.Helper()
	cmd := Salt(m.t, m.release, program, append([]string{"-c", m.ConfigDir}, args...)...)
	cmd.Dir = m.Dir
	return cmd
}
