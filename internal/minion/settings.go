package minion

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/minion/grains"
	"strait/internal/textfile"
	"strait/internal/value"
)

// This file reads the settings for what the relay and the agent do. route.go reads those for reaching a master.

func (f *file) failover() bool {
	kind := strings.ToLower(f.text("master_type", "str"))
	if kind != "str" && kind != "failover" {
		f.fail("master_type", "%q is not supported; use failover or str", kind)
	}
	return kind == "failover"
}

// listener reads an address to listen on. A bare port means loopback.
func (f *file) listener(name string, port int) string {
	addr := f.text(name, strconv.Itoa(port))
	if !strings.Contains(addr, ":") {
		addr = "127.0.0.1:" + addr
	}
	host, service, err := net.SplitHostPort(addr)
	if _, badPort := strconv.ParseUint(service, 10, 16); err != nil || badPort != nil || host != "" && !isHost(host) {
		f.fail(name, "%q is not an address and port, such as 127.0.0.1:%d", f.text(name, ""), port)
	}
	return addr
}

// pkiDir is "pki" beside the file, unless Salt's keys say otherwise.
func (f *file) pkiDir() string {
	root, dir := f.filename("root_dir"), f.text("pki_dir", "")
	switch {
	case dir == "" && root == "":
		return f.beside("pki")
	case dir != "" && !filepath.IsAbs(dir):
		return f.beside(dir)
	}
	return underRoot(root, cmp.Or(dir, "/etc/salt/pki/minion"))
}

// underRoot applies root_dir as Salt does: to every path that is not inside it already.
func underRoot(root, path string) string {
	if rel, err := filepath.Rel(root, path); root == "" || err == nil && filepath.IsLocal(rel) {
		return path
	}
	return filepath.Join(root, strings.TrimPrefix(path, filepath.VolumeName(path)))
}

func (f *file) id(pkiDir string) string {
	id := f.text("id", "")
	if id == "" {
		id = defaultID(filepath.Dir(f.path), pkiDir)
	}
	if err := auth.CheckID(id); err != nil {
		f.fail("id", "%w", err)
	}
	return id
}

// defaultID returns the id kept in the first of dirs that has one, or else the machine's name.
func defaultID(dirs ...string) string {
	for _, dir := range dirs {
		text, _ := textfile.Read(filepath.Join(dir, idFile))
		if id := strings.TrimSpace(string(text)); id != "" {
			return id
		}
	}
	return grains.FQDN()
}

// trust reads how the agent and its master prove themselves to each other.
func (f *file) trust(a *agent.Config) {
	if finger := f.text("master_finger", ""); finger != "" {
		sum, err := dial.ParseFingerprint(finger)
		if err != nil {
			f.fail("master_finger", "%w", err)
		}
		a.MasterFinger = strings.ReplaceAll(fmt.Sprintf("% x", sum), " ", ":")
	}
	// The signature is checked at every sign-in, so either key asks for the same.
	verify, always := f.flag("verify_master_pubkey_sign", false), f.flag("always_verify_signature", false)
	name := f.text("master_sign_key_name", "master_sign")
	var err error
	if verify || always {
		if a.SigningKey, err = agent.ReadPublicKey(filepath.Join(a.PKIDir, name+".pub")); err != nil {
			line := max(f.line("verify_master_pubkey_sign"), f.line("always_verify_signature"))
			f.failAt(line, "verify_master_pubkey_sign", "%w; it must hold the master's signing key, from %q",
				err, daemon.Command("master pki master_sign.pub"))
		}
	}
	a.Suite, err = auth.ParseSuite(f.text("encryption_algorithm", ""), f.text("signing_algorithm", ""))
	if errors.Is(err, auth.ErrEncryption) {
		f.fail("encryption_algorithm", "expected OAEP-SHA1 or OAEP-SHA224")
	} else if err != nil {
		f.fail("signing_algorithm", "expected PKCS1v15-SHA1 or PKCS1v15-SHA224")
	}
	a.SignMessages = f.flag("minion_sign_messages", false)
	a.SignFileRequests = f.flag("minion_sign_fileserver_messages", false)
	a.SignedPublishes = f.flag("sign_pub_messages", false)
}

func (f *file) behaviour(a *agent.Config) {
	var ok bool
	if a.Grains, ok = f.get("grains").(*value.Map); !ok && f.get("grains") != nil {
		f.fail("grains", "expected a map, such as {roles: [web]}")
	}
	if f.root.Get("transport") == "tcp" { // any other is reported as not used
		f.get("transport")
	}
	a.GrainsFile = f.beside("grains")
	a.AutosignGrains = f.list("autosign_grains")
	a.SaltEnv, a.PillarEnv = f.text("saltenv", ""), f.text("pillarenv", "")
	if f.flag("pillarenv_from_saltenv", false) {
		a.PillarEnv = cmp.Or(a.PillarEnv, a.SaltEnv)
	}
	a.AcceptanceWait = f.duration("acceptance_wait_time", time.Second)
	a.AcceptanceWaitMax = f.duration("acceptance_wait_time_max", time.Second)
	a.ReconnectWait = f.duration("recon_default", time.Millisecond)
	a.ReconnectWaitMax = f.duration("recon_max", time.Millisecond)
	a.RequestTimeout = f.duration("request_channel_timeout", time.Second)
}
