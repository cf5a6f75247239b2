//go:build e2e

package master

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/cluster"
	"strait/internal/enrol"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

func TestTwoNodes(t *testing.T) {
	pg := lab.StartPostgres(t)
	url := pg.NewDatabase(t)
	start := func(name string) *rig {
		settings := fmt.Sprintf("store = %q\nstore_key = 'store.key'\nnode_name = %q\n", url, name) + openTenant +
			"trusted_grains = ['roles']\nfile_roots = { base = ['salt'] }\npolicy = 'policy.yaml'\n"
		return newRig(t, settings, map[string]string{"store.key": strings.Repeat("k", 64), "salt/a.sls": "a: b", "policy.yaml": "groups: {all: '*'}"})
	}
	a, b := start("a"), start("b")
	present := func(r *rig, id string) bool { return must(r.handle().Fleet.Present(t.Context()))[id].IsValid() }
	awaitKey := func(r *rig, id string) {
		lab.Eventually(t, "the key to reach the other node", func() bool { return slices.Contains(r.resolve("glob", "*"), id) })
	}
	nodes := func() string {
		var lines []string
		for _, n := range must(cluster.Nodes(t.Context(), a.store)) {
			lines = append(lines, fmt.Sprint(n.Name, " ", n.Alive, n.Minions, n.Differs))
		}
		return strings.Join(lines, "; ")
	}
	awaitNodes := func(want string) { lab.Eventually(t, "the nodes to be "+want, func() bool { return nodes() == want }) }

	// Requests go to a, and the stream to b.
	web := a.signedIn("web", 3)
	awaitKey(b, "web")
	stream := web.hello(b.dial())
	check(t, errors.Join(stream.SetDeadline(time.Now().Add(3*lab.Timeout)), web.conn.SetDeadline(time.Now().Add(3*lab.Timeout))))
	b.awaitStream("web", stream)
	send := func() (job jobs.Job, jid string) {
		job = a.publish(time.Hour, "web")
		for jid != jobs.JID(job.Serial) { // a change of trust sends a job too
			jid = stream.next().Text("jid")
		}
		return job, jid
	}
	job, jid := send()
	web.ask("_return", "jid", jid, "return", "pong")
	for outcome, err := range b.handle().Jobs.Collect(t.Context(), job) {
		wantJSON(t, "the return at the other node", must(outcome, err).Result.Get("return"), `"pong"`)
	}
	lab.Eventually(t, "presence to cross", func() bool { return present(a, "web") })
	awaitNodes("a true 0 []; b true 1 []")
	if dump := pg.Query(t, url, "SELECT encode(secret, 'escape') FROM secrets"); dump == "" || strings.Contains(dump, "PRIVATE KEY") {
		t.Errorf("the secrets are stored as %.200q", dump)
	}

	// Trust, and a dead node's minions.
	check(t, a.acme().Rows().Update(t.Context(), func(tx *store.Tx) error {
		return tx.PutGrants("web", "operator", store.GrantRow{Grains: value.MapOf("roles", "db")})
	}))
	lab.Eventually(t, "trust to cross", func() bool { return len(b.resolve("grain", "roles:db")) == 1 })
	a.signedIn("far", 3)
	check(t, a.acme().Rows().PutPresence(t.Context(), []store.Presence{{Minion: "far", Node: "c", Subscribed: true, Address: "192.0.2.1"}}))
	for _, seen := range []time.Duration{time.Hour, -time.Hour} {
		must(a.store.Heartbeat(t.Context(), store.Node{ID: "c", Name: "c", Seen: time.Now().Add(seen)}))
		wantJSON(t, "the presence of a third node's minion", present(a, "far"), fmt.Sprint(seen > 0))
	}
	check(t, a.store.Leave(t.Context(), "c"))

	// The database's key, in two steps.
	step := func() (string, error) {
		rotation, err := a.PlanStoreKeyRotation(t.Context(), false)
		if err != nil {
			return "", err
		}
		return rotation.Do(t.Context(), "test")
	}
	before := must(a.store.Sealing(t.Context())).KeyID
	must(step())
	if _, err := step(); !strings.Contains(fmt.Sprint(err), "has not reached") {
		t.Errorf("switching before the key was copied: %v", err)
	}
	b.write("store.key", lab.ReadFile(t, filepath.Join(a.dir, "store.key")))
	lab.Eventually(t, "every node to hold the key", func() bool { _, err := step(); return err == nil })
	if must(b.store.Sealing(t.Context())).KeyID == before || len(must(b.acme().Rows().Secrets(t.Context()))) == 0 {
		t.Error("the secrets are under the old key")
	}

	// Trees that differ.
	b.write("salt/a.sls", "a: c")
	b.write("policy.yaml", "groups: {all: 'w*'}")
	awaitNodes("a true 0 [acme/files acme/policy]; b true 1 [acme/files acme/policy]")
	lab.Eventually(t, "the warning", func() bool { return b.logs.FilterMessageSnippet("differs from the others").Len() == 2 })
	if !b.node.Differs.DeleteLabelValues("acme", "files") {
		t.Error("there is no metric")
	}

	// The database goes away.
	job, jid = send()
	pg.Crash()
	web.wantNoAnswer("_return", "jid", jid, "return", "unstored")
	lab.Eventually(t, "the node to be behind", func() bool { return a.store.Fresh() != nil })
	if pillar := web.pillar(); !pillar.Has("_errors") || pillar.Has("trusted_grains") {
		t.Errorf("a node that is behind served %s", pillar)
	}
	pg.Start()
	lab.Eventually(t, "the nodes to recover", func() bool { return a.store.Fresh() == nil && b.store.Fresh() == nil })
	web.ask("_return", "jid", jid, "return", "stored")
	wantJSON(t, "the job", a.states(job), `{"web":"returned"}`)
	send() // on the same stream

	a.changeKey(enrol.Delete, "web", store.Accepted)
	wantClosed(t, stream)
	check(t, b.Close())
	awaitNodes("a true 0 []")
}
