//go:build e2e

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/value"
)

// returnTries is how often a stock minion tries to send a return.
const returnTries = 3

// returnTimer is how long it waits for each try, at most. A short run has no time for Salt's default.
func returnTimer() time.Duration {
	if *length == 0 {
		return time.Second
	}
	return 10 * time.Second
}

// longOutage takes the network, the edge or every master away. Jobs end on the stock minions meanwhile, and the way comes
// back only when those have stopped trying to return them.
func (r *run) longOutage() fault {
	return fault{name: "outlast the stock minions' retries", sign: "returns kept by a relay", kills: true, alone: true, strike: func() int {
		var jobs []*gatedJob
		for _, m := range r.stock {
			jobs = append(jobs, m.startGatedJob())
		}
		mend := r.takeTheWayAway()
		for _, job := range jobs {
			lab.WriteTree(r.t, job.dir, map[string]string{"end": ""})
		}
		for _, job := range jobs {
			r.await(job.minion.String()+" to end its job", func() bool { return job.has("ended") })
		}
		time.Sleep((returnTries + 2) * returnTimer())
		mend()
		for _, job := range jobs {
			r.await("the return that the relay of "+job.minion.String()+" has kept", job.isStored)
			r.ledger.owe(job.minion.name, job.jid, job.dir)
		}
		return len(jobs)
	}}
}

func (r *run) takeTheWayAway() (mend func()) {
	servers := r.servers()
	switch r.dice.IntN(3) {
	case 0:
		r.front.Stop()
		return func() { r.check(r.front.Start()) }
	case 1:
		servers = servers[:1] // the edge
	default:
		servers = servers[1:]
	}
	for _, s := range servers {
		s.kill()
	}
	return func() {
		for _, s := range servers {
			s.start()
		}
	}
}

// A gatedJob runs until its folder has the file "end", and returns the folder's path.
type gatedJob struct {
	minion   *stockMinion
	dir, jid string
}

// startGatedJob returns once the job runs. One that is sent into a connection which has just broken never does, so it
// may take several.
func (m *stockMinion) startGatedJob() (job *gatedJob) {
	var sent time.Time
	var tried []*gatedJob
	m.await(m.String()+" to begin a job", func() bool {
		for _, job = range tried {
			if job.has("began") {
				return true
			}
		}
		if time.Since(sent) > 20*time.Second {
			next := &gatedJob{minion: m, dir: lab.Dir(m.t)}
			script := fmt.Sprintf("cd %s && touch began && until [ -e end ] || [ ! -e began ]; do sleep 0.2; done; touch ended; pwd", next.dir)
			order := value.MapOf("fun", "cmd.run", "arg", []any{script}, "tgt", stockID, "timeout", 20, "async", true)
			m.follow(0, m.tenant, order, func(message *value.Map) bool {
				next.jid, sent, tried = message.Text("jid"), time.Now(), append(tried, next)
				return false
			})
		}
		return false
	})
	return job
}

func (j *gatedJob) has(file string) bool {
	_, err := os.Stat(filepath.Join(j.dir, file))
	return err == nil
}

func (j *gatedJob) isStored() bool {
	m := j.minion
	api := client.Local(filepath.Join(m.nodes[0].dataDir, "master.sock"), m.tenant)
	defer api.Close()
	for message, err := range api.Stream(m.ctx, "GET", "jobs/"+j.jid, nil) {
		if err == nil && message.Text("state") == "returned" {
			return true
		}
	}
	return false
}
