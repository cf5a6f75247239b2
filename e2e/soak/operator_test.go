//go:build e2e

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/internal/api"
	"strait/internal/value"
)

const (
	jobEvery = 250 * time.Millisecond
	// maxJobs bounds the jobs that are waited for at once, so that a slow machine is given fewer.
	maxJobs = 12
)

// command is what a job runs. Only the agent really does; the other minions pick out the token.
func command(token string) string {
	return fmt.Sprintf(`echo %[1]s >>"$RAN" && echo "$NAME ran %[1]s"`, token)
}

func tokenOf(command string) string { return strings.Fields(command)[1] }

// result is what that command prints.
func (n name) result(token string) string { return fmt.Sprintf("%s ran %s", n, token) }

// operate starts jobs for all of a tenant's minions, or for some. It never asks twice for one.
func (r *run) operate() {
	dice, places := rand.New(rand.NewPCG(*seed, 1)), make(chan struct{}, maxJobs)
	for n := 0; r.pause(jobEvery); n++ {
		if r.resting.Load() {
			continue
		}
		tenant, token, chosen := tenants[n%len(tenants)], fmt.Sprint("job", n), slices.Clone(ids)
		order := value.MapOf("fun", "cmd.run", "arg", []any{command(token)}, "tgt", "web*", "async", dice.IntN(10) == 0)
		if dice.IntN(2) == 0 {
			dice.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
			chosen = chosen[:1+dice.IntN(len(chosen)-1)]
			order.Set("tgt", value.List(chosen))
			order.Set("tgt_type", "list")
		}
		var targets []name
		for _, id := range chosen {
			targets = append(targets, name{tenant, id})
		}
		r.ledger.intend(token, targets)

		places <- struct{}{}
		end, hangUp := r.ledger.begin(), dice.IntN(10) == 0
		r.workers.Go(func() {
			r.publish(tenant, token, order, hangUp)
			end()
			<-places
		})
	}
}

// publish starts a job and checks its returns, unless it is to hang up on them.
func (r *run) publish(tenant, token string, order *value.Map, hangUp bool) {
	ctx, cancel := context.WithTimeout(r.ctx, 3*r.patience())
	defer cancel()
	begun, client := time.Now(), api.Local(filepath.Join(r.disk, "master.sock"), tenant)
	defer client.Close()
	for message, err := range client.Stream(ctx, "POST", "jobs", order) {
		switch who := (name{tenant, message.Text("id")}); {
		case err != nil && strings.Contains(err.Error(), "full"):
			r.ledger.add(unpublished)
		case message.Has("count"):
			if r.ledger.add(published); hangUp {
				return
			}
		case message.Text("state") == "returned":
			if got := message.Text("return"); got != who.result(token) {
				r.t.Errorf("the operator was told that %s returned %q for the job %q", who, got, token)
			}
			r.ledger.owe(who, message.Text("jid"), who.result(token))
			r.ledger.succeed(answered, who, begun)
		}
	}
}
