//go:build e2e

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

const peersConfig = `listen = %s
data_dir = "data"
[tenant.acme]
auto_accept = true
peer = { ".*" = ["x509.sign_remote_certificate"] }
`

func TestStockMinionsSignCertificatesScheduleJobsAndFailBack(t *testing.T) {
	first, second := ownLoopback(), ownLoopback()
	s := &strait{t: t, Dir: lab.Dir(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	listenOn := func(hosts ...string) {
		var listen []string
		for _, host := range hosts {
			listen = append(listen, host+":4506", host+":4505")
		}
		s.write(map[string]string{"master.toml": fmt.Sprintf(peersConfig, value.JSON(listen))})
	}
	listenOn(second)
	s.start()
	caKey, _ := lab.KeyPair(t)
	webKey, _ := lab.KeyPair(t)
	keys := lab.WriteTree(t, lab.Dir(t), map[string]string{"ca.key": caKey, "web.key": webKey})
	policy := func(minions string) []any {
		return []any{map[string]any{"minions": minions}, map[string]any{"signing_private_key": keys + "/ca.key"}, map[string]any{"signing_cert": keys + "/ca.crt"}}
	}
	ca := lab.StartMinion(t, lab.MinionOptions{ID: "ca", Master: second + ":4506", Config: map[string]any{
		"x509_signing_policies": map[string]any{"web": policy("web*"), "db": policy("db*")},
	}})
	web := lab.StartMinion(t, lab.MinionOptions{ID: "web01", Transport: "zeromq", Config: map[string]any{
		"master": []string{first, second}, "master_type": "failover", "master_failback": true, "retry_dns": 0,
		"master_alive_interval": 60, "master_failback_interval": 5, "auth_timeout": 2, "auth_tries": 1,
	}})
	ca.WaitReady()
	web.WaitReady()
	s.awaitPing("acme", "ca")
	s.awaitPing("acme", "web01")

	t.Run("x509 remote signing", func(t *testing.T) {
		s.must("run", "ca", "x509.create_certificate", "path="+keys+"/ca.crt", "signing_private_key="+keys+"/ca.key", "CN=Test CA", "-t", "60")
		request := func(policy string) string {
			return value.Str(s.job("acme", "web01", "x509.create_certificate", "ca_server=ca", "signing_policy="+policy,
				"private_key="+keys+"/web.key", "CN=web01").Get("web01"))
		}
		var text string
		s.Until("get an answer within the 5 seconds that x509 waits", func() bool {
			text = request("web")
			return !strings.Contains(text, "did not respond")
		})
		block, _ := pem.Decode([]byte(text))
		if block == nil {
			t.Fatalf("got %s", text)
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err != nil || cert.Issuer.CommonName != "Test CA" {
			t.Errorf("got %v, %v", cert, err)
		}
		s.Until("refuse a policy that is for others", func() bool { return strings.Contains(request("db"), "not permitted") })
	})

	t.Run("publish.runner", func(t *testing.T) {
		if got := s.run("run", "-t", "60", "ca", "publish.runner", "manage.up"); got.Code != 1 || !strings.Contains(got.Stdout, "the master refused") {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("scheduled returns", func(t *testing.T) {
		listener := lab.Start(t, s.command("runner", "state.event", "salt/job/nocache/*"))
		s.must("run", "-t", "60", "ca", "schedule.add", "quiet", "function=test.true", "seconds=3600", "return_job=nocache")
		s.must("run", "-t", "60", "ca", "schedule.add", "noted", "function=test.version", "seconds=3600", "metadata={team: db}")
		listener.Until("hear a return that is not kept", func() bool {
			s.must("run", "-t", "60", "ca", "schedule.run_job", "quiet")
			return strings.Contains(listener.Log(), "salt/job/nocache/ret/ca")
		})
		s.must("run", "-t", "60", "ca", "schedule.run_job", "noted")
		s.Until("find a job by its metadata", func() bool {
			return strings.Contains(s.must("runner", "jobs.list_jobs", "search_metadata={team: db}"), "test.version")
		})
		wantValue(t, "the jobs of the other", parseMap(t, s.must("runner", "--out=json", "jobs.list_jobs", "search_function=test.true"), ""), "{}")
	})

	t.Run("master_failback", func(t *testing.T) {
		wantValue(t, "its master", s.job("acme", "web01", "config.get", "master").Get("web01"), `"`+second+`"`)
		listenOn(first, second)
		s.Signal(syscall.SIGHUP)
		web.WaitFor("Re-initialising subsystems for new master " + first)
		s.awaitPing("acme", "web01")
	})
}
