//go:build e2e

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/internal/client"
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

// largePrefix starts the token of a job that simulated minions answer as they would a highstate.
const largePrefix = "highstate"

// result is what that command prints, or 200 KB in the shape of a highstate's return.
func (n name) result(token string) any {
	text := fmt.Sprintf("%s ran %s", n, token)
	if !strings.HasPrefix(token, largePrefix) {
		return text
	}
	states := &value.Map{}
	for i := range int64(400) {
		path := fmt.Sprint("/etc/app/", i, ".conf")
		states.Set("file_|-"+path+"_|-"+path+"_|-managed", value.MapOf("name", path, "result", true, "comment", text,
			"changes", value.MapOf("diff", strings.Repeat("+a = b\n", 40)), "__sls__", "app", "__run_num__", i, "__id__", path))
	}
	return states
}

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
		if n%10 == 9 {
			token, chosen = largePrefix+token, chosen[:len(chosen)-1] // the agent runs no states
			order.Update(value.MapOf("fun", "state.apply", "arg", []any{command(token)}, "tgt", value.List(chosen), "tgt_type", "list"))
		} else if dice.IntN(2) == 0 {
			dice.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
			chosen = chosen[:1+dice.IntN(len(chosen)-1)]
			order.Set("tgt", value.List(chosen))
			order.Set("tgt_type", "list")
		}
		r.ledger.intend(token, tenant, chosen)
		r.publish(n, tenant, token, order, dice.IntN(10) == 0)
	}
}

// startSleepers returns once a simulated minion is at work on test.sleep.
func (r *run) startSleepers() {
	before := r.ledger.count(slept)
	r.await("a minion to sleep", func() bool {
		tenant, token, chosen := tenants[0], fmt.Sprint("sleep", rand.Uint64()), ids[:len(ids)-1]
		r.ledger.intend(token, tenant, chosen)
		order := value.MapOf("fun", "test.sleep", "arg", []any{command(token)}, "tgt", value.List(chosen), "tgt_type", "list")
		r.publish(0, tenant, token, order, true)
		time.Sleep(retryAfter)
		return r.ledger.count(slept) > before
	})
}

// publish starts a job and checks its returns, unless it is to hang up on them.
func (r *run) publish(turn int, tenant, token string, order *value.Map, hangUp bool) {
	begun := time.Now()
	r.follow(turn, tenant, order, func(message *value.Map) bool {
		if who := (name{tenant, message.Text("id")}); message.Text("state") == "returned" {
			want := who.result(token)
			if got := message.Get("return"); !value.Equal(got, want) {
				r.t.Errorf("the operator was told that %s returned %.200s for the job %q", who, value.JSON(got), token)
			}
			if strings.HasPrefix(token, largePrefix) {
				r.ledger.add(large)
			}
			r.ledger.owe(who, message.Text("jid"), want)
			r.ledger.succeed(answered, who, begun)
		}
		return !hangUp
	})
}

// follow starts a job at the node whose turn it is, and passes on its messages until more reports false.
func (r *run) follow(turn int, tenant string, order *value.Map, more func(message *value.Map) bool) {
	defer r.ledger.begin()()
	api := client.Local(filepath.Join(r.nodes[turn%len(r.nodes)].dataDir, "master.sock"), tenant)
	defer api.Close()
	for message, err := range api.Stream(r.ctx, "POST", "jobs", order) {
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusInsufficientStorage {
			r.ledger.add(unpublished)
		}
		if message.Has("count") {
			r.ledger.add(published)
		}
		if err != nil || !more(message) {
			return
		}
	}
}
