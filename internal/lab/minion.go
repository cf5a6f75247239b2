package lab

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
)

// MinionOptions describes a stock minion. Only ID is needed.
type MinionOptions struct {
	Release   string // Latest if empty
	ID        string
	Master    string            // "127.0.0.1:PORT"; if neither this nor Config names a master, the minion is masterless
	Transport string            // "tcp" if empty, or "zeromq"
	Grains    map[string]any    // what it claims
	Config    map[string]any    // more settings, which win over the lab's
	PKI       map[string]string // files for its PKI folder, such as master_sign.pub; a new key pair unless minion.pem is one
	Prefix    []string          // runs before each program, such as {"ip", "netns", "exec", NAME}
}

// A Minion is a stock minion's folder and, once started, its daemon.
type Minion struct {
	*Process
	ID        string
	Dir       string // its root_dir
	ConfigDir string
	PKIDir    string

	t       T
	options MinionOptions
}

// NewMinion lays out a minion's folder, and starts nothing.
func NewMinion(t T, o MinionOptions) *Minion {
	t.Helper()
	dir := Dir(t)
	m := &Minion{
		ID: o.ID, Dir: dir, ConfigDir: filepath.Join(dir, "etc/salt"), PKIDir: filepath.Join(dir, "etc/salt/pki/minion"),
		t: t, options: o,
	}
	settings := commonSettings(t, dir, o.Transport)
	maps.Copy(settings, map[string]any{
		"id": o.ID, "master": "127.0.0.1", "pki_dir": "/etc/salt/pki/minion", // taken as inside root_dir
		"acceptance_wait_time": 1, "recon_default": 100, "recon_max": 500, "mine_enabled": false,
	})
	if o.Master != "" {
		master, err := netip.ParseAddrPort(o.Master)
		check(t, err)
		settings["master"], settings["master_port"] = master.Addr().String(), master.Port()
	} else if o.Config["master"] == nil {
		settings["file_client"], settings["master_type"] = "local", "disable"
	}
	if o.Grains != nil {
		settings["grains"] = o.Grains
	}
	maps.Copy(settings, o.Config)
	if len(o.Prefix) == 0 {
		requireLoopback(t, settings["master"])
	}
	writeSettings(t, m.ConfigDir, "minion", settings)
	writePKI(t, m.PKIDir, "minion", o.PKI)
	return m
}

// StartMinion is [NewMinion] and [Minion.Start].
func StartMinion(t T, o MinionOptions) *Minion {
	t.Helper()
	m := NewMinion(t, o)
	m.Start()
	return m
}

// Start starts the daemon, or starts it again after Stop or Kill, and does not wait for it.
func (m *Minion) Start() {
	m.t.Helper()
	// A daemon that was killed may not have been reaped yet, and Salt would take it for a running one.
	for _, name := range []string{"salt-minion.pid", "process_responsibility_salt-minion.pid"} {
		check(m.t, os.RemoveAll(filepath.Join(m.Dir, "var/run", name)))
	}
	m.Process = Start(m.t, m.Command("salt-minion", m.logLevel()))
}

// logLevel is a flag, not a setting, so that salt-call stays quiet.
func (m *Minion) logLevel() string {
	level, _ := m.options.Config["log_level"].(string)
	return "--log-level=" + cmp.Or(level, "info")
}

// WaitReady waits until the daemon has signed in and has its pillar. Its subscription may reach the master a little later.
func (m *Minion) WaitReady() {
	m.t.Helper()
	m.WaitFor("Minion is ready to receive requests")
}

// Call runs salt-call as this minion.
func (m *Minion) Call(args ...string) Result {
	m.t.Helper()
	return Run(m.t, m.Command("salt-call", args...))
}

// Command returns the command that runs one of Salt's programs with this minion's configuration.
func (m *Minion) Command(program string, args ...string) *exec.Cmd {
	m.t.Helper()
	salt := Salt(m.t, m.options.Release, program, append([]string{"-c", m.ConfigDir}, args...)...)
	line := slices.Concat(m.options.Prefix, salt.Args)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Env, cmd.Dir = salt.Env, m.Dir
	return cmd
}

// PublicKey returns the text of minion.pub.
func (m *Minion) PublicKey() string { return ReadFile(m.t, m.PKIDir, "minion.pub") }

func commonSettings(t T, dir, transport string) map[string]any {
	t.Helper()
	me, err := user.Current()
	check(t, err)
	return map[string]any{
		"root_dir": dir, "user": me.Username, "transport": cmp.Or(transport, "tcp"),
		"enable_fqdns_grains": false, "enable_gpu_grains": false,
	}
}

// requireLoopback keeps a slip in a test from sending a minion to someone's real master.
func requireLoopback(t T, master any) {
	t.Helper()
	switch master := master.(type) {
	case []string:
		for _, one := range master {
			requireLoopback(t, one)
		}
	case []any:
		for _, one := range master {
			requireLoopback(t, one)
		}
	default:
		text, _ := master.(string)
		host, _, _ := net.SplitHostPort(text)
		if host = cmp.Or(host, text); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			t.Fatalf("the master %v is not on loopback", master)
		}
	}
}

func writeSettings(t T, dir, name string, settings map[string]any) {
	t.Helper()
	text, err := json.MarshalIndent(settings, "", "  ") // JSON is YAML
	check(t, err)
	WriteTree(t, dir, map[string]string{name: string(text) + "\n"})
}

// writePKI writes files, and a key pair called name unless they hold one.
func writePKI(t T, dir, name string, files map[string]string) {
	t.Helper()
	WriteTree(t, dir, files)
	if files[name+".pem"] == "" {
		private, public := KeyPair(t)
		WriteTree(t, dir, map[string]string{name + ".pem": private, name + ".pub": public})
	}
}

// KeyPair returns a new RSA key in the forms of Salt's .pem and .pub files.
func KeyPair(t T) (private, public string) {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}
