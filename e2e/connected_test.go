//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
)

// ownLoopback returns an address that no other test uses, so that Salt's own ports are free there.
func ownLoopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250))
}

// startWritten starts a master whose configuration a command has written.
func startWritten(t *testing.T, command ...string) *strait {
	s := &strait{t: t, Dir: lab.Dir(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	s.must(command...)
	s.start()
	return s
}

// Every minion here has libzmq 4.3.4 and an id of four letters, and all come from one address.
func TestZeroMQMinionsStayConnectedForFiveMinutes(t *testing.T) {
	defaultHost, importedHost, singleHost, singlePort := ownLoopback(), ownLoopback(), ownLoopback(), lab.FreePort(t)
	stock := lab.NewMaster(t, lab.MasterOptions{
		Transport: "zeromq", Config: map[string]any{"interface": importedHost, "ret_port": 4506, "publish_port": 4505, "minimum_auth_version": 2},
	})
	byDefault := startWritten(t, "init", "--listen", defaultHost+":4506")
	imported := startWritten(t, "import", "--tenant", "main", stock.ConfigDir)
	single := startWritten(t, "init", "--listen", net.JoinHostPort(singleHost, strconv.Itoa(singlePort)))

	alive := map[string]any{"master_alive_interval": 40}
	recipe := with(alive, map[string]any{"master": singleHost, "master_port": singlePort, "publish_port": singlePort})
	fleet := []struct {
		master      *strait
		id, release string
		config      map[string]any
		minion      *lab.Minion
		stream      string
	}{
		{master: byDefault, id: "web1", release: "3007.17", config: map[string]any{"master": defaultHost}},
		{master: byDefault, id: "web2", release: "3006.4", config: with(alive, map[string]any{"master": defaultHost, "master_port": 4506})},
		{master: imported, id: "web3", release: "3007.17", config: with(alive, map[string]any{"master": importedHost})},
		{master: single, id: "web4", release: "3007.17", config: recipe},
		{master: single, id: "web5", release: "3005.1", config: recipe},
	}
	for i, m := range fleet {
		fleet[i].minion = lab.StartMinion(t, lab.MinionOptions{ID: m.id, Release: m.release, Transport: "zeromq", Config: m.config})
	}
	for _, m := range fleet {
		m.master.Until("see the key of "+m.id, func() bool { return strings.Contains(m.master.must("key", "-L"), m.id) })
		m.master.must("key", "-y", "-a", m.id)
	}
	streams := func(s *strait, id string) string {
		return fmt.Sprint(parseMap(t, s.must("diagnose", id, "--json"), "").Get("streams"))
	}
	for _, m := range fleet {
		m.master.awaitPing("main", m.id)
	}
	for i, m := range fleet {
		fleet[i].stream = streams(m.master, m.id)
	}
	start := time.Now()

	t.Parallel() // only here, so that the five minutes pass while the other tests run
	time.Sleep(time.Until(start.Add(5 * time.Minute)))
	for _, m := range fleet {
		if now := streams(m.master, m.id); now != m.stream || !strings.Contains(now, m.id) {
			t.Errorf("%s had the streams %s, and has %s", m.id, m.stream, now)
		}
		if n := strings.Count(m.minion.Log(), "Connection to master"); n > 0 {
			t.Errorf("%s has lost its connection %d times", m.id, n)
		}
		wantValue(t, "the ping of "+m.id, m.master.job("main", m.id, "test.ping").Get(m.id), "true")
	}
}
