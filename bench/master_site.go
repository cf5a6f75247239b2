package main

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"os/exec"
	"path/filepath"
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
)

// A site is what both masters serve, and what their minions have in common.
type site struct {
	files, pillar map[string]string
	keys          []*rsa.PrivateKey
	reacts        bool     // to reactionTag, with reactorFile
	pillars       sync.Map // by minion, the text of what the first master gave it
}

func newSite(t lab.T) *site {
	large := make([]byte, largeFileSize)
	rand.Read(large)
	s := &site{files: map[string]string{largeFile: string(large)}, pillar: pillarTree(pillarSLS)}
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
}

func (s *site) startSalt(t lab.T) contender { return saltContender(s.startSaltMaster(t)) }

func (s *site) startSaltMaster(t lab.T) *lab.Master {
	const workers = 3
	options := map[string]any{
		"auto_accept": true, "worker_threads": workers,
		"worker_pools": map[string]any{"default": map[string]any{"worker_count": workers, "commands": []string{"*"}}},
	}
	if s.reacts {
		options["reactor"] = []any{map[string]any{reactionTag: "salt://" + reactorFile}}
	}
	m := lab.NewMaster(t, lab.MasterOptions{Files: s.files, Pillar: s.pillar, Config: options})
	m.Process = lab.Start(t, m.Command("salt-master")) // at its default log level
	m.WaitListening(m.Addr)
	m.WaitListening(m.PublishAddr)
	return m
}

func saltContender(m *lab.Master) contender {
	return contender{m.Process, "salt-master", dial.Master{Addr: m.Addr, PublishPort: dial.Advertised},
		func(args ...string) *exec.Cmd { return m.Command("salt", args...) }, 1}
}

func (s *site) startStrait(t lab.T, name, program string) contender {
	h := newHost(t)
	h.program = program
	lab.WriteTree(t, filepath.Join(h.dir, "salt"), s.files)
	lab.WriteTree(t, filepath.Join(h.dir, "pillar"), s.pillar)
	settings := `[tenant.acme]
default = true
auto_accept = true
file_roots = { base = ["salt"] }
`
	if len(s.pillar) > 0 {
		settings += `pillar_roots = { base = ["pillar"] }` + "\n"
	}
	if s.reacts {
		settings += fmt.Sprintf("max_reaction_rate = 100_000\nreactor = [{ %q = %q }]\n", reactionTag, "salt://"+reactorFile)
	}
	h.start(settings)
	return contender{h.Process, name, dial.Master{Addr: h.addr}, func(args ...string) *exec.Cmd {
		return exec.Command(program, append([]string{"run", "--config", filepath.Join(h.dir, "master.toml")}, args...)...)
	}, 10}
}
