package main

import (
	"context"
	"crypto/rsa"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/keyring"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
)

const (
	manyTenants      = 1000
	manyTenantsRSS   = 140 << 20
	manyTenantsStart = 2 * time.Second
	selfServiceRSS   = 100 << 20 // once each has served a pillar
	// An RSA key takes a tenth of a second to make, so all but the first few tenants find theirs in the store, drawn from
	// a small pool. Each still parses and keeps a copy of its own.
	tenantsUnseeded = 10
	tenantsKeyPool  = 4
	// Linux's defaults for a user, before 5.11.
	inotifyInstances, inotifyWatches = 128, 8192
)

// selfService is the kind of tenant that has no folder, and pushes its tree.
const selfService = "self-service"

func tenantsBench(flags *flag.FlagSet) func(lab.T) {
	row := flags.String("row", "", "run only `configured`, added, self-service, python or fair")
	rounds := flags.Int("rounds", 4, "how often the fair row changes between an idle and a flooded master")
	renderers := flags.Int("renderers", 8, "how many of the noisy tenant's minions run templates; with none, all its time goes to sign-ins")
	flood := flags.String("flood", "", "be the fair row's noisy tenant, at this `address`")
	return func(t lab.T) {
		if *flood != "" {
			floodTenant(t, *flood, *renderers)
			return
		}
		var missed []string
		ran := false
		for _, r := range []struct {
			name string
			run  func(lab.T) []string
		}{
			{"configured", func(t lab.T) []string { return hostMany(t, "configured").missed }},
			{"added", func(t lab.T) []string { return hostMany(t, "added").missed }},
			{selfService, func(t lab.T) []string { return hostMany(t, selfService).missed }},
			{"python", hostUnusedPython},
			{"fair", func(t lab.T) []string { return hostNoisy(t, *rounds, *renderers) }},
		} {
			if *row == "" || *row == r.name {
				ran = true
				scoped(t, func(t lab.T) { missed = append(missed, r.run(t)...) })
			}
		}
		if !ran {
			t.Fatalf("-row %q is not configured, added, self-service, python or fair", *row)
		}
		if missed != nil {
			t.Fatalf("missed: %s", strings.Join(missed, "; "))
		}
	}
}

// A host is a master's folder, and once started its process.
type host struct {
	*lab.Process
	t                  lab.T
	program, dir, addr string
}

func newHost(t lab.T) *host {
	return &host{t: t, program: lab.Build(t, "master"), dir: lab.Dir(t), addr: lab.FreeAddr(t)}
}

func smallTree(name string) map[string]string {
	return map[string]string{
		"policy.yaml":       "groups: {web: 'web*'}\n",
		"salt/top.sls":      "base: {'*': [app]}\n",
		"salt/app/init.sls": name + ": test.nop\n",
		"pillar/top.sls":    "base: {'*': [common]}\n",
		"pillar/common.sls": "tenant: " + name + "\nhost: {{ grains['id'] }}\n",
	}
}

// addresses returns the keys by which a tenant's minions find it.
func (h *host) addresses(name string) string {
	return fmt.Sprintf("names = [%q]\npublic_address = %q\n", name+".salt.test", h.addr)
}

// plant gives a tenant trees and a policy of its own, and returns the keys of its table.
func (h *host) plant(name string) string {
	lab.WriteTree(h.t, filepath.Join(h.dir, name), smallTree(name))
	return h.addresses(name) + strings.ReplaceAll(`file_roots = { base = ["NAME/salt"] }
pillar_roots = { base = ["NAME/pillar"] }
policy = "NAME/policy.yaml"
`, "NAME", name)
}

// start returns how long the master took to listen.
func (h *host) start(tenants string) time.Duration {
	lab.WriteTree(h.t, h.dir, map[string]string{"master.toml": fmt.Sprintf("listen = [%q]\ndata_dir = \"data\"\n%s", h.addr, tenants)})
	cmd := exec.Command(h.program, "serve", "--config", filepath.Join(h.dir, "master.toml"))
	start := time.Now()
	h.Process = lab.Start(h.t, cmd)
	h.WaitListening(h.addr)
	took := time.Since(start)
	h.WaitFor("serving")
	return took
}

func (h *host) operator(name string) *client.Client {
	return client.Local((&master.Config{Host: tenant.Host{DataDir: filepath.Join(h.dir, "data")}}).SocketPath(), name)
}

// join enrols a minion as a customer would: with a token, over TLS.
func (h *host) join(tenant string, key *rsa.PrivateKey) *channel.Client {
	operator := h.operator(tenant)
	defer operator.Close()
	var credential client.Credential
	must(h.t, operator.Call(context.Background(), "POST", "tokens", client.CredentialRequest{TTL: 600, Uses: 1}, &credential))
	token, err := auth.ParseJoinToken(credential.Text)
	must(h.t, err)
	fingerprint, err := dial.ParseFingerprint(token.CAFingerprint)
	must(h.t, err)
	c := channel.New(channel.Config{
		Minion: auth.Minion{ID: "web01", Key: key, Grains: value.MapOf(auth.JoinGrain, credential.Text)},
		Dial:   channel.To(dial.New(dial.Config{Fingerprint: fingerprint}), dial.Master{Addr: token.Address, SNI: token.Name}),
	})
	_, err = c.SignIn(context.Background())
	must(h.t, err)
	return c
}

func tenantKey(t lab.T) *rsa.PrivateKey {
	key, err := auth.GenerateKey()
	must(t, err)
	return key
}

// seed lays out the tenants, and returns those that belong in the configuration.
func (h *host) seed(names []string, kind string) string {
	added := kind == "added" || kind == selfService
	ctx, data := context.Background(), filepath.Join(h.dir, "data")
	must(h.t, os.Mkdir(data, 0o700))
	db, err := store.Open(ctx, (&master.Config{Host: tenant.Host{DataDir: data}}).DatabasePath(), zap.NewNop())
	must(h.t, err)
	var pool [tenantsKeyPool][]byte
	for i := range pool {
		pool[i] = auth.PrivateText(tenantKey(h.t))
	}
	var tables strings.Builder
	for i, name := range names {
		settings := h.plant(name)
		switch kind {
		case "python":
			settings += allowPython
		case selfService: // which pushes the folder
			settings = h.addresses(name) + "self_service = true\n"
		}
		if !added {
			fmt.Fprintf(&tables, "[tenant.%s]\n%s", name, settings)
		}
		must(h.t, db.Tenant(name).Update(ctx, func(tx *store.Tx) (err error) {
			if added {
				err = tx.PutSettings(settings)
			}
			if err == nil && i >= tenantsUnseeded {
				err = tx.PutSecret(keyring.MasterKey, pool[i%len(pool)])
			}
			return err
		}))
	}
	must(h.t, db.Close())
	return tables.String()
}

// A hostCost is what many tenants cost, once each has served a pillar and files.
type hostCost struct {
	missed                    []string
	memory, watches, children float64
}

// hostMany runs tenants of a kind: "configured", "added", selfService, or "python" for configured ones that may run it.
func hostMany(t lab.T, kind string) (c hostCost) {
	ctx, h, key := context.Background(), newHost(t), tenantKey(t)
	names := make([]string, manyTenants)
	for i := range names {
		names[i] = fmt.Sprintf("t%04d", i)
	}
	results := table{{fmt.Sprint(manyTenants, " ", kind, " tenants"), "measured", "target"}}
	report := func(what, unit string, got, limit float64) {
		target := ""
		if limit > 0 {
			target = fmt.Sprint(limit, unit)
		}
		if results.add(what, figure(got)+unit, target); limit > 0 && got > limit {
			c.missed = append(c.missed, kind+": "+what)
		}
	}
	memory := func(when string, limit float64) {
		report("resident, "+when, " MiB", float64(usageOf(t, h.Pid()).memory)/(1<<20), limit/(1<<20))
	}

	report("listening after", " s", h.start(h.seed(names, kind)).Seconds(), manyTenantsStart.Seconds())
	memory("unused", 0)
	minions := make([]*channel.Client, len(names))
	for i, name := range names {
		if kind == selfService {
			operator := h.operator(name)
			pushFolder(t, operator, filepath.Join(h.dir, name))
			operator.Close()
		}
		minions[i] = h.join(name, key)
		minions[i].Close()
	}
	memory("each asked for its keys", manyTenantsRSS)
	for i, minion := range minions {
		pillar, err := minion.Pillar(ctx, value.MapOf("grains", &value.Map{}))
		must(t, err)
		files, err := minion.Request(ctx, value.MapOf("cmd", "_file_list", "saltenv", "base"))
		must(t, err)
		if pillar.Text("tenant") != names[i] || !strings.Contains(value.Repr(files), "app/init.sls") {
			t.Fatalf("%s was served %v and %v", names[i], pillar, files)
		}
		minion.Close()
	}
	memory("each asked for pillar and files too", map[string]float64{selfService: selfServiceRSS}[kind])
	instances, watches := inotifyOf(t, h.Pid())
	report("inotify instances", "", instances, inotifyInstances)
	report("inotify watches", "", watches, inotifyWatches)
	const watch = 10 * time.Second
	report("CPU while idle", " % of a core", 100*per(cost(t, h.Pid(), func() { time.Sleep(watch) }).cpu, watch, 1), 0)
	results.print(os.Stdout)
	c.memory, c.watches, c.children = float64(usageOf(t, h.Pid()).memory), watches, childrenOf(t, h.Pid())
	return c
}

func inotifyOf(t lab.T, pid int) (instances, watches float64) {
	paths, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	must(t, err)
	for _, path := range paths {
		info, _ := os.ReadFile(path) // it may have just been closed
		if n := strings.Count(string(info), "inotify wd:"); n > 0 {
			instances, watches = instances+1, watches+float64(n)
		}
	}
	return instances, watches
}
