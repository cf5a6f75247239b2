package minion

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/minion/dial"
	"strait/internal/minion/relay"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A plan is what a join will do, worked out before anything is touched.
type plan struct {
	JoinOptions
	id, pkiDir string
	master     dial.Master
	route      dial.Config
	signingKey *rsa.PublicKey
	suite      auth.Suite

	settings   *value.Map // of our own file
	files      []plannedFile
	stockFiles []plannedFile // those that point the stock minion at the relay
	notes      []string      // warnings
	next       []string      // what is left for the operator, without --start
}

type plannedFile struct {
	path string
	text []byte
	mode fs.FileMode
}

func newPlan(token auth.JoinToken, o JoinOptions) (*plan, error) {
	p := &plan{JoinOptions: o, settings: &value.Map{}}
	if err := cmp.Or(p.findMaster(token), p.findTunnel(cmp.Or(o.Tunnel, token.Tunnel)), p.findProxy()); err != nil {
		return nil, err
	}
	var err error
	if token.SigningKey != "" {
		if p.signingKey, err = auth.ParsePublicKey([]byte(token.SigningKey)); err != nil {
			return nil, fmt.Errorf("the token's signing key: %w", err)
		}
	}
	if o.Relay {
		err = p.forRelay()
	} else {
		p.forAgent()
	}
	if err := cmp.Or(err, auth.CheckID(p.id)); err != nil {
		return nil, err
	}
	return p, nil
}

// addConfig completes the plan, once the settings are final.
func (p *plan) addConfig() {
	p.files = append(p.files, plannedFile{p.Path, yamlFile(p.settings), 0o600}) // it may hold a proxy's password
}

func yamlFile(settings *value.Map) []byte {
	return []byte("# Written by \"minion join\".\n" + yaml.Dump(settings, yaml.DumpOptions{Width: -1}))
}

func (p *plan) findMaster(token auth.JoinToken) (err error) {
	if p.master, err = parseMaster(token.Address, saltRequestPort, dial.Master{SNI: token.Name}); err != nil {
		return fmt.Errorf("the token's address: %w", err)
	}
	p.settings.Set("master", p.master.Addr)
	if token.Name != "" {
		p.settings.Set("master_sni", token.Name)
	}
	if token.CAFingerprint != "" {
		p.settings.Set("ssl", value.MapOf("ca_fingerprint", token.CAFingerprint))
		p.route.Fingerprint, err = dial.ParseFingerprint(token.CAFingerprint)
	}
	return err
}

func (p *plan) findTunnel(text string) (err error) {
	if text == "" {
		return nil
	}
	if p.route.Tunnel, err = dial.ParseTunnel(text); err != nil {
		return fmt.Errorf("--tunnel: %w", err)
	}
	p.settings.Set("tunnel", p.route.Tunnel.String())
	return nil
}

func (p *plan) forAgent() {
	dir := filepath.Dir(p.Path)
	p.pkiDir = filepath.Join(dir, "pki")
	if p.id = p.ID; p.id == "" {
		p.id = defaultID(dir, p.pkiDir)
	}
	p.settings.Set("id", p.id)
	p.files = append(p.files, p.verifySignature(p.settings, "master_sign")...)
	p.next = append(p.next, "next, run as a service: "+daemon.Command("minion serve --config "+p.Path))
}

// verifySignature makes a minion demand the signature that the token promises, if it does, and returns the key's file.
func (p *plan) verifySignature(settings *value.Map, keyName string) []plannedFile {
	if p.signingKey == nil {
		return nil
	}
	settings.Set("verify_master_pubkey_sign", true)
	settings.Set("always_verify_signature", true)
	return []plannedFile{{filepath.Join(p.pkiDir, keyName+".pub"), []byte(auth.PublicText(p.signingKey) + "\n"), 0o644}}
}

// forRelay enrols the stock minion's own key, so that its drop-in holds no secret.
func (p *plan) forRelay() error {
	stock, err := readStockMinion(p.SaltDir)
	if err != nil {
		return err
	}
	p.id, p.pkiDir, p.suite = cmp.Or(p.ID, stock.id), stock.pkiDir, stock.suite
	host, port, err := splitListener(p.RelayListen)
	publishHost, publishPort, publishErr := splitListener(p.RelayPublishListen)
	if err := cmp.Or(err, publishErr); err != nil {
		return err
	}
	if host != publishHost || port == publishPort || publishPort == saltRequestPort {
		return errors.New("a stock minion needs the relay on one address, with two ports, and not 4506 for publishes")
	}
	listeners := relay.Config{Listen: p.RelayListen, PublishListen: p.RelayPublishListen, Masters: []dial.Master{p.master}, Dial: p.route}
	if err := listeners.Check(); err != nil {
		return fmt.Errorf("%w; choose other ports with --relay-listen and --relay-publish-listen", err)
	}
	p.settings.Set("relay_listen", p.RelayListen)
	p.settings.Set("relay_publish_listen", p.RelayPublishListen)
	p.settings.Set("salt_config_dir", stock.dir) // where the doctor finds the key
	if uids := stock.uids(); uids != nil {       // the relay's user may be unable to read them there
		p.settings.Set("relay_users", value.List(uids))
	}

	// Without publish_port, a stock minion would dial the master's public port on loopback.
	dropIn := value.MapOf("id", p.id, "master", host, "master_type", "str", "master_port", port, "publish_port", publishPort, "ssl", nil)
	if net.ParseIP(host).To4() == nil {
		dropIn.Set("ipv6", true)
	}
	p.stockFiles = p.verifySignature(dropIn, cmp.Or(stock.settings.Text("master_sign_key_name"), "master_sign"))
	p.stockFiles = append(p.stockFiles, plannedFile{stock.dropIn, yamlFile(dropIn), 0o644})

	for key := range dropIn.All() {
		if path := stock.later[value.Str(key)]; path != "" {
			p.notes = append(p.notes, fmt.Sprintf("warning: remove %s from %s, which Salt reads after %s", key, path, dropInName))
		}
	}
	if p.signingKey == nil && value.Truth(stock.settings.Get("verify_master_pubkey_sign")) {
		p.notes = append(p.notes, "warning: the stock minion has verify_master_pubkey_sign, and the token promises no signed key")
	}
	if stock.settings.Text("master_finger") != "" {
		p.notes = append(p.notes, "warning: check that the stock minion's master_finger is this master's")
	}
	p.next = append(p.next, "next, run as a service: "+daemon.Command("minion relay --config "+p.Path), "then restart salt-minion")
	return nil
}

func splitListener(addr string) (host string, port int, err error) {
	host, service, _ := net.SplitHostPort(addr)
	if port, err = parsePort(service); err != nil || net.ParseIP(host) == nil {
		return "", 0, fmt.Errorf("%q is not an address and port for the relay, such as 127.0.0.1:4506", addr)
	}
	return host, port, nil
}
