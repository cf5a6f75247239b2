package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

// A loadMinion opens a connection for each request, and never asks twice. All have one address.
type loadMinion struct {
	id, master string
	key        *wire.Key
}

type loadFleet []*loadMinion

func enrolFleet(t lab.T, master string, size int) (fleet loadFleet) {
	key := tenantKey(t)
	for i := range size {
		m := &loadMinion{id: fmt.Sprintf("web%03d", i), master: master}
		session, err := (&auth.Minion{ID: m.id, Key: key}).SignIn(func(load *value.Map) (*value.Map, error) {
			body, err := m.exchange(value.MapOf("enc", "clear", "load", load, "version", 3))
			reply, _ := body.(*value.Map)
			return reply, err
		})
		must(t, err)
		m.key, fleet = session.Keys.Session, append(fleet, m)
	}
	return fleet
}

func (m *loadMinion) exchange(envelope *value.Map) (any, error) {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", m.master)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(5 * time.Minute)) // the write reports a closed connection
	frames := wire.NewFrames(conn, wire.Limits{})
	if err := frames.Write(value.MapOf("mid", 1), envelope); err != nil {
		return nil, err
	}
	_, body, err := frames.Read()
	return body, err
}

func (f loadFleet) ids() string {
	ids := make([]string, len(f))
	for i, m := range f {
		ids[i] = m.id
	}
	return strings.Join(ids, ",")
}

// askAll has every minion send a request at the same moment, and returns how many got no box in answer.
func (f loadFleet) askAll(cmd string, fields ...any) int {
	var sealed, answered sync.WaitGroup
	var lost atomic.Int64
	sealed.Add(len(f))
	for _, m := range f {
		answered.Go(func() {
			box := m.key.Seal("", value.MapOf(append([]any{"cmd", cmd, "nonce", auth.NewNonce()}, fields...)...))
			sealed.Done()
			sealed.Wait()
			body, _ := m.exchange(value.MapOf("enc", "aes", "load", box, "version", 3, "id", m.id))
			if _, ok := body.([]byte); !ok {
				lost.Add(1)
			}
		})
	}
	answered.Wait()
	return int(lost.Load())
}

func (f loadFleet) returnAll(jid string, data any) (lost int) {
	return f.askAll("_return", "jid", jid, "fun", "state.apply", "return", data, "retcode", 0, "success", true, "out", "highstate")
}

// highstateOf returns a state run of about so many bytes, in which every tenth state has changed a file.
func highstateOf(size int) wire.Packed {
	run := &value.Map{}
	for i := 0; size > 0; i++ {
		path, changes := fmt.Sprintf("/etc/app/conf.d/%04d.conf", i), &value.Map{}
		if i%10 == 0 {
			changes.Set("diff", "--- \n+++ \n@@ -1,2 +1,2 @@\n-workers = 4\n+workers = 8\n listen = 8080\n")
		}
		tag := "file_|-" + path + "_|-" + path + "_|-managed"
		state := value.MapOf("changes", changes, "comment", "File "+path+" is in the correct state", "name", path, "result", true,
			"__sls__", "app.config", "__run_num__", i, "start_time", "19:00:00.123456", "duration", 12.345, "__id__", path)
		run.Set(tag, state)
		size -= len(tag) + len(wire.Marshal(state))
	}
	return wire.Marshal(run)
}
