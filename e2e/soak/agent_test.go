//go:build e2e

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"strait/internal/lab"
	"strait/internal/minion/dial"
)

// startClient starts `minion serve` or `minion relay`, with the way to a tenant and more settings.
func (r *run) startClient(who name, command, ca, settings string) *program {
	dir := lab.WriteTree(r.t, lab.Dir(r.t), map[string]string{"ca.crt": ca, "ran": ""})
	p := &program{t: r.t, name: "minion", config: filepath.Join(dir, "minion.yaml")}
	p.configure(fmt.Sprintf("{master: '%s', master_sni: %s.salt.test, ssl: {ca_certs: ca.crt}, %s}", r.front.Listen, who.tenant, settings))
	cmd := p.command(command)
	cmd.Env = append(os.Environ(), "NAME="+who.String(), "RAN="+filepath.Join(dir, "ran"))
	p.Process, r.clients[who] = lab.Start(r.t, cmd), p
	return p
}

// startRelay returns the way through it.
func (r *run) startRelay(who name, ca string) dial.Master {
	relay := dial.Master{Addr: lab.FreeAddr(r.t), PublishPort: lab.FreePort(r.t)}
	settings := fmt.Sprintf("relay_listen: '%s', relay_publish_listen: '127.0.0.1:%d'", relay.Addr, relay.PublishPort)
	r.startClient(who, "relay", ca, settings).WaitFor("relaying")
	return relay
}

func (r *run) startAgent(who name, ca string) {
	r.startClient(who, "serve", ca, "id: "+who.id+", recon_default: 200, recon_max: 400, request_channel_timeout: 5")
}

// checkClients reads what the agents' jobs have left in their files. An agent would also log a job that it refused.
func (r *run) checkClients() {
	for who, p := range r.clients {
		if p.kill(); strings.Contains(p.Log(), "ignored a publish") {
			r.t.Errorf("%s was sent a job twice, or out of order:\n%s", who, p.Log())
		}
		for token := range strings.FieldsSeq(lab.ReadFile(r.t, filepath.Dir(p.config), "ran")) {
			r.ledger.run(who, token)
		}
	}
}
