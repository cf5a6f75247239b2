//go:build e2e && linux

package limits

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
	"strait/internal/yaml"
)

// A fleet is minions at one address.
type fleet []*minion

func (m *master) fleet(t *testing.T, size int) (f fleet) {
	for i := range size {
		n := m.minion(t, fmt.Sprintf("web%03d", i))
		n.conn.Close()
		f = append(f, n)
	}
	return f
}

// askAll has every minion ask at once, on a new connection, and returns how many answers were not right.
func (f fleet) askAll(t *testing.T, m *master, right func(answer any) bool, cmd string, fields ...any) int {
	var wrong atomic.Int64
	atOnce(len(f), func(i int) {
		n := f[i].on(dial(t, "", m.addr))
		defer n.conn.Close()
		if answer, err := n.ask(cmd, fields...); err != nil || !right(answer) {
			wrong.Add(1)
		}
	})
	return int(wrong.Load())
}

func (f fleet) returnAll(t *testing.T, m *master, jid string, data any) {
	t.Helper()
	stored := func(answer any) bool { return answer == true }
	if lost := f.askAll(t, m, stored, "_return", "jid", jid, "return", data, "retcode", 0, "out", "highstate"); lost > 0 {
		t.Fatalf("%d of %d returns were lost", lost, len(f))
	}
}

func (m *master) startJob(t *testing.T) (jid string) {
	printed := strings.Fields(lab.Output(t, m.command(t, "run", "--async", "web*", "state.apply")))
	return printed[len(printed)-1]
}

func TestAFloodOfReturnsLosesNone(t *testing.T) {
	m := startMaster(t, floodCap, "", "", nil)
	f, jid := m.fleet(t, 600), m.startJob(t)
	f.returnAll(t, m, jid, strings.Repeat("x", 1_000_000))
	if stored := strings.Count(lab.Output(t, m.command(t, "runner", "jobs.status", jid)), "returned"); stored != len(f) {
		t.Errorf("%d returns are stored", stored)
	}
}

func TestAFloodOfMineGetsSparesAnotherTenant(t *testing.T) {
	other := lab.FreeAddr(t)
	m := startMaster(t, floodCap, "", fmt.Sprintf("[tenant.globex]\nlisten = [%q]\nauto_accept = true", other), nil)
	f, entry := m.fleet(t, 600), strings.Repeat("x", 1000)
	f.askAll(t, m, value.Truth, "_mine", "data", value.MapOf("facts", entry))
	before := m.allocated(t)
	one := f[0].on(dial(t, "", m.addr))
	for range 100 {
		one.want(t, value.MapOf("web300", entry), "_mine_get", "tgt", "web300", "fun", "facts")
	}
	if each := (m.allocated(t) - before) / 100; each > float64(len(f)*len(entry)/4) {
		t.Errorf("a get for one host took %.0f bytes, as if it read the others' entries", each)
	}

	neighbour := (&minion{Minion: f[0].Minion}).on(dial(t, "", other))
	if err := neighbour.signIn(); err != nil {
		t.Fatal(err)
	}
	var done atomic.Bool
	atOnce(2, func(i int) {
		if i == 0 {
			whole := func(answer any) bool { entries, _ := answer.(*value.Map); return entries.Len() == len(f) }
			if wrong := f.askAll(t, m, whole, "_mine_get", "tgt", "*", "fun", "facts"); wrong > 0 {
				t.Errorf("%d minions did not get the whole mine", wrong)
			}
			done.Store(true)
		}
		for !done.Load() && !t.Failed() {
			neighbour.want(t, &value.Map{}, "_pillar", "grains", &value.Map{})
		}
	})
}

// allocated returns how many bytes the master has ever allocated.
func (m *master) allocated(t *testing.T) float64 {
	_, rest, _ := strings.Cut(m.metrics(t), "\ngo_memstats_alloc_bytes_total ")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

// stateRun has some 200 KB, and 12,000 values.
func stateRun() *value.Map {
	run := &value.Map{}
	for i := range 640 {
		path := fmt.Sprintf("/etc/app/conf.d/%04d.conf", i)
		run.Set("file_|-"+path+"_|-"+path+"_|-managed", value.MapOf("changes", &value.Map{}, "name", path, "result", true,
			"comment", "File "+path+" is in the correct state", "__sls__", "app.config", "__run_num__", i,
			"start_time", "19:00:00.123456", "duration", 12.5, "__id__", path))
	}
	return run
}

const readCap = 256 * mib

func capped(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	return exec.Command(lab.Program(t, "prlimit", "util-linux"), append([]string{fmt.Sprint("--data=", readCap), "--core=0"}, cmd.Args...)...)
}

// Every outputter, and returns of 1 MB, are in bench/load.go. The outputter's own tests compare its two ways of writing.
func TestALargeJobIsNeverWholeInMemory(t *testing.T) {
	m := startMaster(t, floodCap, "", "", nil)
	f, run := m.fleet(t, 400), stateRun()
	packed := wire.Packed(wire.Marshal(run))
	returnAll := func(jid string) {
		for some := range slices.Chunk(f, 8) {
			some.returnAll(t, m, jid, packed)
		}
	}
	jid := m.startJob(t)
	returnAll(jid)
	m.Stop()
	m.start(t, readCap, "serve", lab.ReadFile(t, filepath.Dir(m.config), "config"), "serving")

	wantAll := func(what, text, each string) {
		t.Helper()
		if got := strings.Count(text, each); got != len(f) {
			t.Errorf("%s has %d of %.80q in %.300q", what, got, each, text)
		}
	}
	const summary = "Total states run:     640"
	wantAll("lookup_jid", lab.Output(t, capped(t, m.command(t, "runner", "jobs.lookup_jid", jid, "--state-output=terse"))), summary)

	want := sha256.New()
	before, runAsJSON := `{"return":[{"outputter":"highstate","data":{`, value.JSON(run)
	for _, n := range f {
		fmt.Fprintf(want, `%s"%s":%s`, before, n.ID, runAsJSON)
		before = ","
	}
	fmt.Fprint(want, "}}]}")
	got := sha256.New()
	m.execute(t, m.login(t), fmt.Sprintf(`{"client": "runner", "fun": "jobs.lookup_jid", "jid": %q}`, jid), got)
	if !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		t.Error("salt-api's answer is not the job's returns")
	}

	static := lab.Start(t, capped(t, m.command(t, "run", "--static", "-t", "300", "--state-output=terse", "web*", "state.apply")))
	returnAll(m.jobAfter(t, jid))
	if static.Wait() != 0 {
		t.Error("run --static failed")
	}
	wantAll("run --static", static.Log(), summary)
}

// jobAfter waits for a newer job.
func (m *master) jobAfter(t *testing.T, old string) (jid string) {
	m.Until("start a job", func() bool {
		newest := must(yaml.Load([]byte(lab.Output(t, m.command(t, "runner", "jobs.list_jobs_filter", "1", "--out=yaml")))))
		for _, job := range value.AsList(newest) {
			jid = job.(*value.Map).Text("JID")
		}
		return jid != old
	})
	return jid
}

// execute posts a command to salt-api, and copies the answer.
func (m *master) execute(t *testing.T, token, command string, answer io.Writer) {
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+m.api, strings.NewReader(command)))
	request.Header = http.Header{"Content-Type": {jsonType}, "X-Auth-Token": {token}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	must(io.Copy(answer, response.Body))
}
