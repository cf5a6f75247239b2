package main

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"strait/internal/lab"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

const (
	smallFiles    = 200
	largeFile     = "large.bin"
	largeFileSize = 32 << 20
	// Making a key takes a tenth of a second, so minions share a few. Neither master remembers anything by key.
	minionKeys = 4

	// The environments of the two pillar trees.
	lightEnv, templatedEnv = "base", "templates"
)

// A site is what both masters serve, and what their minions have in common.
type site struct {
	files      map[string]string
	pillars    map[string]map[string]string // the tree of each environment
	keys       []*rsa.PrivateKey
	reacts     bool // to reactionTag, with reactorFile
	behindEdge bool
	answers    sync.Map // by environment and minion, the text of the pillar that the first master gave
}

func newSite(t lab.T) *site {
	large := make([]byte, largeFileSize)
	rand.Read(large)
	templated := pillarTree(pillarSLS)
	templated["top.sls"] = strings.Replace(templated["top.sls"], "base", templatedEnv, 1)
	s := &site{
		files:   map[string]string{largeFile: string(large)},
		pillars: map[string]map[string]string{lightEnv: lightPillarTree(), templatedEnv: templated},
	}
	for i := range smallFiles {
		s.files[smallFile(i)] = repeat(40+i, "option%d = on\n")
	}
	for range minionKeys {
		s.keys = append(s.keys, tenantKey(t))
	}
	return s
}

func smallFile(i int) string {
	return fmt.Sprintf("app%d/files/%d.conf", i%smallFiles/10, i%smallFiles)
}

// siteGrains returns about as much as a stock minion on Linux claims.
func siteGrains(id string) *value.Map {
	grains := pillarMinion(id).Grains
	var flags []string
	for i := range 100 {
		flags = append(flags, fmt.Sprint("flag", i))
	}
	grains.Set("cpu_flags", flags)
	for i := range 70 {
		grains.Set(fmt.Sprint("detail", i), fmt.Sprint("of ", id, ", ", i))
	}
	return grains
}

// A contender is a running master of either kind.
type contender struct {
	*lab.Process
	name string
	at   dial.Master
	salt func(args ...string) *exec.Cmd // its own command for running a job
	// repeats is how often it does a turn's jobs or hashes. Ours does more, or it would not meet its share of garbage
	// collections and checkpoints.
	repeats int
	// route returns the keys of an edge's route to it, beyond names and backends, and the files that they and a relay need.
	route func() (keys string, files map[string]string)
}

// writePillars returns pillar_roots.
func (s *site) writePillars(t lab.T) map[string][]string {
	roots := map[string][]string{}
	for env, files := range s.pillars {
		roots[env] = []string{lab.WriteTree(t, lab.Dir(t), files)}
	}
	return roots
}

func (s *site) startSalt(t lab.T, release string) contender {
	return saltContender(t, "salt-master "+release, s.startSaltMaster(t, release))
}

func (s *site) startSaltMaster(t lab.T, release string) *lab.Master {
	const workers = 3
	options := map[string]any{
		"auto_accept": true, "worker_threads": workers,
		"worker_pools": map[string]any{"default": map[string]any{"worker_count": workers, "commands": []string{"*"}}},
	}
	if len(s.pillars) > 0 {
		options["pillar_roots"] = s.writePillars(t)
	}
	if s.reacts {
		options["reactor"] = []any{map[string]any{reactionTag: "salt://" + reactorFile}}
	}
	m := lab.NewMaster(t, lab.MasterOptions{Release: release, Files: s.files, Config: options})
	m.Process = lab.Start(t, m.Command("salt-master")) // at its default log level
	m.WaitListening(m.Addr)
	m.WaitListening(m.PublishAddr)
	return m
}

func saltContender(t lab.T, name string, m *lab.Master) contender {
	return contender{
		Process: m.Process, name: name, at: dial.Master{Addr: m.Addr, PublishPort: dial.Advertised}, repeats: 1,
		salt: func(args ...string) *exec.Cmd { return m.Command("salt", args...) },
		route: func() (string, map[string]string) { // it has no TLS, so the edge ends that
			pair := certificate(t)
			return fmt.Sprintf("publish_backends = [%q]\nterminate = true\ncert = 'cert.pem'\nkey = 'cert.pem'\n", m.PublishAddr),
				map[string]string{"cert.pem": pair, "ca.crt": pair}
		},
	}
}

func (s *site) startStrait(t lab.T, name, program string) contender {
	h := newHost(t)
	h.program = program
	lab.WriteTree(t, filepath.Join(h.dir, "salt"), s.files)
	lab.WriteTree(t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
	settings := `store_key = "store.key"
[tenant.acme]
default = true
auto_accept = true
file_roots = { base = ["salt"] }
`
	for env, dirs := range s.writePillars(t) {
		settings += fmt.Sprintf("pillar_roots.%s = [%q]\n", env, dirs[0])
	}
	if s.reacts {
		settings += fmt.Sprintf("max_reaction_rate = 100_000\nreactor = [{ %q = %q }]\n", reactionTag, "salt://"+reactorFile)
	}
	if s.behindEdge {
		settings = fmt.Sprintf("proxy_from = ['127.1.0.1']\n%snames = [%q]\n", settings, serverName)
	}
	h.start(settings)
	command := func(verb string, args ...string) *exec.Cmd {
		return exec.Command(program, append([]string{verb, "--config", filepath.Join(h.dir, "master.toml")}, args...)...)
	}
	return contender{
		Process: h.Process, name: name, at: dial.Master{Addr: h.addr}, repeats: 10,
		salt: func(args ...string) *exec.Cmd { return command("run", args...) },
		route: func() (string, map[string]string) {
			return "proxy_protocol = true\nsource_addresses = ['127.1.0.1']\n", map[string]string{"ca.crt": lab.Output(t, command("pki", "ca.crt"))}
		},
	}
}
