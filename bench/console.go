package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/internal/client"
	"strait/internal/lab"
)

// pageTarget is how long the first page of a view may take.
const pageTarget = time.Second

// A consoleView is the requests that a browser sends together to draw a view. A path is below the tenant, unless it
// starts with a slash.
type consoleView struct {
	name, user string
	paths      []string
}

func consoleViews(s *consoleSeed) []consoleView {
	view := func(name string, paths ...string) consoleView { return consoleView{name, consoleOperator, paths} }
	limited := func(name string, paths ...string) consoleView {
		return consoleView{name + ", with rights over 1%", consoleLimited, paths}
	}
	const minions, jobs, keys = "minions?limit=50&", "reports?limit=25&", "fleet/keys?limit=50&"
	minion := s.id(s.minions / 200)
	story := []string{"minions/" + minion, "minions/" + minion + "/story", "reports?limit=8&minion=" + minion, "reports?limit=1&fun=state.*&minion=" + minion}
	states := []string{"fleet/states", "fleet/states/minions?limit=50", "fleet/states/failing?limit=5"}
	overview := []string{"fleet", "fleet/states", "reports?limit=6", "fleet/census"}
	return []consoleView{
		view("Overview", append(overview, "fleet/activity")...),
		view("Minions", minions),
		view("Minions, lost", minions+"show=lost"),
		view("Minions, by a part of the id", minions+"tgt_type=compound&tgt=E@(%3Fi).*WEB0042"),
		view("Minions, by a grain", minions+"tgt_type=compound&tgt=(+G@rack:r07+or+E@(%3Fi).*rack:r07+)"),
		view("a minion", append(story, "forms/trust/"+minion, "explain/"+minion)...),
		view("Run, with its preview", "minions?limit=12&tgt=*"),
		view("Jobs", jobs),
		view("Jobs, by function", jobs+"fun=pkg.upgrade"),
		view("Jobs, by the start of a function", jobs+"fun=state.*"),
		view("Jobs, by minion", jobs+"minion="+minion),
		view("Jobs, by user", jobs+"user=user7"),
		view("Jobs that failed", jobs+"outcome=failed"),
		view("Jobs without an answer", jobs+"outcome=silent"),
		view("Jobs that wait, of which there are none", jobs+"outcome=waiting"),
		view("Jobs, by time", jobs+"until="+s.middle.UTC().Format(time.RFC3339)),
		view("Jobs, by all five", jobs+"fun=state.*&user=user7&outcome=failed&since=30d&minion="+minion),
		view("a job for the whole fleet", "reports/"+s.wideJID+"?limit=50"),
		view("its failures", "reports/"+s.wideJID+"?limit=50&show=failed"),
		view("States", states...),
		view("States, clean", "fleet/states", "fleet/states/minions?limit=50&show=clean"),
		view("Keys, pending", keys+"state=pending"),
		view("Keys, accepted, by a part of the id", keys+"state=accepted&find=0042"),
		view("Reactors", "reactors"),
		view("Join tokens", "forms/tokens"),
		view("Users", "forms/users"),
		view("Audit log", "fleet/audit?limit=51"),
		view("Audit log, by actor", "fleet/audit?limit=51&actor=nobody"),
		view("Tenants", "/v1/tenants"),
		limited("Overview", overview...),
		limited("Jobs", jobs),
		limited("a minion", story...),
		limited("States", states...),
	}
}

func consoleBench(flags *flag.FlagSet) func(lab.T) {
	seed := &consoleSeed{}
	flags.IntVar(&seed.minions, "minions", 100_000, "accepted minions")
	flags.IntVar(&seed.jobs, "jobs", 50_000, "stored jobs")
	keep := flags.String("keep", "", "a folder for the database, which is then filled only the first time")
	row := flags.String("row", "", "only the views with this in their name")
	rounds := flags.Int("rounds", 3, "how often each view is loaded")
	return func(t lab.T) {
		h := newHost(t)
		if *keep != "" {
			h.dir = *keep
		}
		api := h.startConsole(seed)
		results, missed := table{{"first page", "first time, ms", "median, ms", "master's CPU, ms", "1 s"}}, false
		for _, view := range consoleViews(seed) {
			if !strings.Contains(view.name, *row) {
				continue
			}
			var times []float64
			used := cost(t, h.Pid(), func() {
				for range *rounds {
					times = append(times, per(api.load(view), time.Millisecond, 1))
				}
			})
			verdict := "met"
			if max(times[0], median(times)) > per(pageTarget, time.Millisecond, 1) {
				verdict, missed = "missed", true
			}
			results.add(view.name, figure(times[0]), figure(median(times)), figure(per(used.cpu, time.Millisecond, *rounds)), verdict)
		}
		results.print(os.Stdout)
		if missed {
			t.Fatalf("a view takes more than %v", pageTarget)
		}
	}
}

// A consoleAPI has a client for each of the bench's users.
type consoleAPI struct {
	t     lab.T
	users map[string]*client.Client
}

const (
	consoleOperator, consoleLimited = "root", "oncall"
	consolePassword                 = "correct horse battery"
)

// startConsole fills the store unless that has been done, starts the master, and has it load the tenant's keys and grains,
// as it does when the first minion connects.
func (h *host) startConsole(seed *consoleSeed) *consoleAPI {
	lab.WriteTree(h.t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
	isNew := seed.fill(h.t, h.dir)
	addr := lab.FreeAddr(h.t)
	h.start(fmt.Sprintf("store_key = \"store.key\"\n[api]\nlisten = %q\n[tenant.%s]\nkeep_jobs_seconds = 0\n%s", addr, scaleTenant, h.plant(scaleTenant)))
	h.WaitListening(addr)
	api := &consoleAPI{t: h.t, users: map[string]*client.Client{}}
	for user, kind := range map[string][]string{
		consoleOperator: {"--operator"},
		consoleLimited:  {"--tenant", scaleTenant, "--rights", `[{'web000*': ['.*']}, '@jobs']`},
	} {
		if isNew {
			add := []string{"--config", filepath.Join(h.dir, "master.toml"), "user", "add", user, "--password", consolePassword}
			lab.Output(h.t, exec.Command(h.program, append(add, kind...)...))
		}
		c, err := client.Remote("http://"+addr, nil, scaleTenant)
		must(h.t, err)
		must(h.t, c.Login(context.Background(), user, consolePassword))
		api.users[user] = c
	}
	log.Printf("loading the tenant took %v", api.load(consoleView{user: consoleOperator, paths: []string{"reports?limit=1"}}))
	log.Printf("caching its grains took %v", api.load(consoleView{user: consoleOperator, paths: []string{"fleet/census"}}))
	return api
}

// load returns how long the last of a view's answers took.
func (api *consoleAPI) load(view consoleView) time.Duration {
	var all errgroup.Group
	start := time.Now()
	for _, path := range view.paths {
		all.Go(func() error {
			return api.users[view.user].Call(context.Background(), "GET", path, nil, new(json.RawMessage))
		})
	}
	must(api.t, all.Wait())
	return time.Since(start)
}
