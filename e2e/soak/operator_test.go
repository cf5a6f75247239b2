//go:build e2e

package soak

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/internal/api"
	"strait/internal/value"
)

// Each operator, like each minion, waits for one answer before it asks again, so a slow machine is given less to do.
const (
	operators = 4
	jobEvery  = 700 * time.Millisecond
)

// command is what a job runs. Only the agent really does; the other minions pick out the token.
func command(token string) string {
	return fmt.Sprintf(`echo %[1]s >>"$RAN" && echo "$NAME ran %[1]s"`, token)
}

func tokenOf(command string) string { return strings.Fields(command)[1] }

// result is what that command prints.
func (n name) result(token string) string { return fmt.Sprintf("%s ran %s", n, token) }

// operate runs one job after another, on all of a tenant's minions or on some. It never asks twice for one.
func (r *run) operate(desk int) {
	dice, tenant := rand.New(rand.NewPCG(*seed, uint64(desk+1))), tenants[desk%len(tenants)]
	for n := 0; r.pause(jobEvery/2 + rand.N(jobEvery)); n++ {
		if r.resting.Load() {
			continue
		}
		token, chosen := fmt.Sprintf("job%d.%d", desk, n), slices.Clone(ids)
		order := value.MapOf("fun", "cmd.run", "arg", []any{command(token)}, "tgt", "web*",
			"timeout", r.patience().Seconds(), "async", dice.IntN(10) == 0)
		if dice.IntN(2) == 0 {
			dice.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
			chosen = chosen[:1+dice.IntN(len(chosen)-1)]
			order.Set("tgt", value.List(chosen))
			order.Set("tgt_type", "list")
		}
		r.ledger.intend(token, tenant, chosen)
		r.publish(tenant, token, order, dice.IntN(10) == 0)
	}
}

// startSleepers returns once a simulated minion is at work on test.sleep.
func (r *run) startSleepers() {
	before := r.ledger.count(slept)
	r.await("a minion to sleep", func() bool {
		tenant, token, chosen := tenants[0], fmt.Sprint("sleep", rand.Uint64()), ids[:len(ids)-1]
		r.ledger.intend(token, tenant, chosen)
		order := value.MapOf("fun", "test.sleep", "arg", []any{command(token)}, "tgt", value.List(chosen), "tgt_type", "list")
		r.publish(tenant, token, order, true)
		time.Sleep(retryAfter)
		return r.ledger.count(slept) > before
	})
}

// publish starts a job and checks its returns, unless it is to hang up on them.
func (r *run) publish(tenant, token string, order *value.Map, hangUp bool) {
	defer r.ledger.begin()()
	begun, client := time.Now(), api.Local(filepath.Join(r.disk, "master.sock"), tenant)
	defer client.Close()
	for message, err := range client.Stream(r.ctx, "POST", "jobs", order) {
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
