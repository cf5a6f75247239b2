//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
)

var outageLength = flag.Duration("outage", 0, "make outages this long, with every release and Salt's default timers")

// An impatient minion gives each of its three tries of a return a second, so that a short outage outlasts them all.
var impatient = map[string]any{"return_retry_timer": 1, "return_retry_timer_max": 1}

const shortOutage = 6 * time.Second

const countingSquid = `http_port 127.0.0.1:PORT
acl salt dstdomain .salt.test
http_access allow CONNECT salt
http_access deny all
hosts_file DIR/hosts
logformat requests %rm %>rd
access_log stdio:DIR/access.log requests
` + squidBasics

// An outageSite is stock minions, each behind its relay, that reach a master through Squid and the edge. Each asks Squid
// for a host of its own, ID.salt.test.
type outageSite struct {
	*strait
	admin   string
	squid   *lab.Process
	minions []*lab.Minion
}

func startOutageSite(t *testing.T) *outageSite {
	s := &outageSite{admin: lab.FreeAddr(t)}
	s.strait = startStrait(t, fmt.Sprintf("admin = %q\n", s.admin)+strings.ReplaceAll(twoTenants, "master_sign_pubkey = true", ""), tenantTrees("acme", "globex"))
	_, port, _ := net.SplitHostPort(startEdgeFor(t, s.Addr))
	proxyPort, ca := lab.FreePort(t), s.must("pki", "ca.crt", "--tenant", "acme")
	releases, timers := []string{lab.Oldest, "3006.30", "3007.17", lab.Latest}, impatient
	if *outageLength > 0 {
		releases, timers = lab.Releases, nil
	}
	var hosts string
	add := func(id, release, transport, more string) {
		route := fmt.Sprintf("master: %s.salt.test:%s\nmaster_sni: acme.salt.test\nssl: {ca_certs: ca.crt}\n"+
			"proxy_host: 127.0.0.1\nproxy_port: %d\ndefer_dns: true\n", id, port, proxyPort)
		o := lab.MinionOptions{ID: id, Release: release, Transport: transport, Config: timers}
		s.minions = append(s.minions, lab.NewMinion(t, behindRelay(t, route+more, map[string]string{"ca.crt": ca}, o)))
		hosts += "127.0.0.1 " + id + ".salt.test\n"
	}
	for _, release := range releases {
		for _, transport := range []string{"tcp", "zeromq"} {
			add(transport+"-"+strings.ReplaceAll(release, ".", "-"), release, transport, "")
		}
	}
	if *outageLength == 0 { // the relay must acknowledge this release's returns itself, before their tries are over
		timers = map[string]any{"return_retry_timer": 3, "return_retry_timer_max": 3}
		add("queueing", "3007.0", "zeromq", "")
	}
	add("separate", lab.Oldest, "zeromq", "multiplex: false")

	dir := lab.Dir(t)
	lab.WriteTree(t, dir, map[string]string{
		"squid.conf": strings.NewReplacer("DIR", dir, "PORT", fmt.Sprint(proxyPort)).Replace(countingSquid), "hosts": hosts, "access.log": "",
	})
	for path, mode := range map[string]os.FileMode{dir: 0o755, dir + "/access.log": 0o666} { // Squid runs as another user
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(dir, filepath.Join(s.Dir, "squid")); err != nil {
		t.Fatal(err)
	}
	s.startSquid()
	for _, m := range s.minions {
		m.Start()
	}
	for _, m := range s.minions {
		m.WaitReady()
	}
	return s
}

func (s *outageSite) startSquid() {
	name := "strait" + filepath.Base(s.Dir)
	squid := lab.Start(s.t, exec.Command(lab.Program(s.t, "squid", "squid"), "-N", "-d1", "-n", name, "-f", s.Dir+"/squid/squid.conf"))
	s.t.Cleanup(func() { squid.Stop() }) // killed, it would leave its shared memory behind
	squid.WaitFor("Accepting HTTP Socket connections")
	s.squid = squid
}

func TestRelaysMakeOneConnectAndLoseNoReturn(t *testing.T) {
	s := startOutageSite(t)
	for _, m := range s.minions {
		s.awaitPing("acme", m.ID)
	}
	applied := s.job("acme", "*", "state.apply")
	for _, m := range s.minions {
		wantApplied(t, applied.Get(m.ID))
	}
	control := s.minions[len(s.minions)-1]
	s.minions = s.minions[:len(s.minions)-1]
	control.Kill()
	s.must("key", "--tenant", "acme", "-d", control.ID, "-y")

	s.endJobsInAnOutage("quiet", func() {
		s.squid.Stop() // which logs the tunnels that were open
		connects := func(m *lab.Minion) int {
			return strings.Count(lab.ReadFile(t, s.Dir, "squid/access.log"), "CONNECT "+m.ID+".salt.test\n")
		}
		for _, m := range s.minions {
			if n := connects(m); n != 1 {
				t.Errorf("%s made %d CONNECTs", m.ID, n)
			}
		}
		if n := connects(control); n < 5 {
			t.Errorf("with multiplex: false, Squid counted only %d CONNECTs", n)
		}
		s.Kill()
	})

	// Events share a socket with returns, and wait far longer for their answers.
	s.job("acme", "*", "beacons.add", "status", "[{interval: 2}, {time: [all]}]")
	s.endJobsInAnOutage("beacons", func() {
		s.Stop()
		s.squid.Stop()
	})
}

// endJobsInAnOutage starts three jobs on each minion, and has them end after cut has stopped Squid and the master. A
// command waits for the first.
func (s *outageSite) endJobsInAnOutage(name string, cut func()) {
	t, dir := s.t, lab.Dir(s.t)
	const jobs = 3
	job := func(n int, flags ...string) []string {
		script := fmt.Sprintf("cd %s; mktemp began.XXXXXX >/dev/null; until [ -e end ]; do sleep 0.3; done; mktemp ended.XXXXXX >/dev/null; echo %s%d", dir, name, n)
		return append([]string{"run", "--tenant", "acme", "*", "cmd.run", script}, flags...)
	}
	all := func(pattern string) func() bool {
		return func() bool {
			found, _ := filepath.Glob(filepath.Join(dir, pattern))
			return len(found) == jobs*len(s.minions)
		}
	}
	var printed bytes.Buffer
	run := s.command(job(0, "--out=txt", "-t", "600")...)
	run.Stdout = &printed
	waiting := lab.Start(t, run)
	for n := 1; n < jobs; n++ {
		s.must(job(n, "--async")...)
	}
	lab.Eventually(t, "the jobs to begin", all("began.*"))
	cut()
	lab.WriteTree(t, dir, map[string]string{"end": ""})
	lab.Eventually(t, "the jobs to end", all("ended.*"))
	time.Sleep(cmp.Or(*outageLength, shortOutage))

	s.start()
	events := s.followEvents("acme")
	s.startSquid()
	returns := func(m *lab.Minion, n int) (count int) {
		for line := range strings.Lines(events.Log()) {
			if strings.Contains(line, "/ret/"+m.ID+"\t") && strings.Contains(line, fmt.Sprintf(`"%s%d"`, name, n)) {
				count++
			}
		}
		return count
	}
	var missing string
	defer func() {
		if missing != "" {
			t.Errorf("%s: these returns are lost:%s", name, missing)
		}
	}()
	lab.Eventually(t, "every return", func() bool {
		missing = ""
		for _, m := range s.minions {
			for n := range jobs {
				if returns(m, n) == 0 {
					missing += fmt.Sprintf(" %s/%d", m.ID, n)
				}
			}
		}
		return missing == ""
	})

	pings := s.job("acme", "*", "test.ping")
	status := waiting.Wait()
	for _, m := range s.minions {
		wantValue(t, m.ID+"'s ping", pings.Get(m.ID), "true")
		for n := range jobs {
			if count := returns(m, n); count != 1 {
				t.Errorf("%s: job %d of %s has %d returns", name, n, m.ID, count)
			}
		}
		// The command gives up after five minutes.
		if *outageLength < 4*time.Minute && (status != 0 || strings.Count(printed.String(), m.ID+": "+name+"0\n") != 1) {
			t.Errorf("%s: the waiting command exited %d, and must have one line for %s:\n%s", name, status, m.ID, &printed)
		}
	}
	if n := signIns(t, s.admin); n != "" {
		t.Errorf("%s: the minions signed in again: %s", name, n)
	}
}

// followEvents returns a command that prints a tenant's events, once it is listening.
func (s *strait) followEvents(tenant string) *lab.Process {
	events := lab.Start(s.t, s.command("runner", "--tenant", tenant, "state.event"))
	events.Until("listen", func() bool {
		s.must("runner", "--tenant", tenant, "event.send", "listening")
		return strings.Contains(events.Log(), "listening")
	})
	return events
}

// signIns returns the master's metric of sign-ins, which is missing until there is one.
func signIns(t *testing.T, admin string) string {
	response, err := http.Get("http://" + admin + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	if err != nil || !bytes.Contains(metrics, []byte(`"_return"`)) {
		t.Fatalf("the metrics count no returns (%v):\n%s", err, metrics)
	}
	return string(regexp.MustCompile(`strait_master_requests_total.*"_auth".*`).Find(metrics))
}
