//go:build e2e

package soak

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

const (
	retryAfter = 200 * time.Millisecond
	fetchEvery = 600 * time.Millisecond
)

// A minion is a simulated one. Unlike a real one it runs whatever it is sent, and forgets all when its stream breaks,
// so nothing on its side hides a job that comes twice.
type minion struct {
	*run
	name
	dialer *dial.Dialer
	config channel.Config
	client atomic.Pointer[channel.Client]
}

func (r *run) startMinions() {
	keys := make([]*rsa.PrivateKey, len(ids)-1)
	for i := range keys {
		var err error
		keys[i], err = rsa.GenerateKey(rand.Reader, 2048)
		r.check(err)
	}
	r.clients = map[name]*program{}
	for t, tenant := range tenants {
		ca := lab.Output(r.t, r.nodes[0].command("pki", "--tenant", tenant, "ca.crt"))
		block, _ := pem.Decode([]byte(ca))
		roots, err := x509.ParseCertificates(block.Bytes)
		r.check(err)
		front := dial.Master{Addr: r.front.Listen, SNI: tenant + ".salt.test"}
		for i, key := range keys {
			m := &minion{run: r, name: name{tenant, ids[i]}, dialer: dial.New(dial.Config{CAs: roots})}
			m.config = channel.Config{
				Minion: auth.Minion{ID: m.id, Key: key}, Version: 2 + i%2,
				Dial: channel.To(m.dialer, front),
			}
			switch i {
			case 0:
				m.config.Dial = channel.To(dial.New(dial.Config{Plain: true}), r.startRelay(m.name, ca))
			case 1:
				pool := m.dialer.NewPool()
				r.t.Cleanup(pool.Close)
				m.config.Dial = channel.To(pool, front)
			}
			m.client.Store(channel.New(m.config))
			r.minions = append(r.minions, m)
			r.workers.Go(m.listen)
			r.workers.Go(m.fetch)
		}
		r.startAgent(name{tenant, ids[len(keys)]}, ca)
		r.startStockMinion(tenant, ca, stockKinds[t])
	}
}

func (m *minion) listen() {
	for m.pause(retryAfter) {
		client := m.client.Load()
		ctx, cancel := context.WithTimeout(m.ctx, m.patience())
		stream, err := client.Subscribe(ctx)
		if cancel(); err != nil {
			continue
		}
		m.runJobs(stream)
		stream.Close()
		m.ledger.add(broken)
		m.client.Swap(channel.New(m.config)).Close()
	}
}

func (m *minion) runJobs(stream *channel.Subscription) {
	for {
		job, err := stream.Next(m.ctx)
		if errors.Is(err, channel.ErrDropped) {
			m.t.Errorf("%s: %v", m.name, err)
		}
		if err != nil {
			return
		}
		var result any = &value.Map{} // which tells saltutil.find_job that nothing is running
		if fun := job.Text("fun"); fun == "cmd.run" || fun == "test.sleep" || fun == "state.apply" {
			token := tokenOf(value.Str(job.List("arg")[0]))
			m.ledger.run(m.name, token)
			result = m.result(token)
		}
		if job.Has("jid") {
			end := m.ledger.begin()
			m.workers.Go(func() {
				defer end()
				m.deliver(job, result)
			})
		}
	}
}

// deliver offers a return until it is acknowledged.
func (m *minion) deliver(job *value.Map, result any) {
	load := value.MapOf("cmd", "_return", "jid", job.Get("jid"), "fun", job.Get("fun"), "return", result, "retcode", 0, "success", true)
	if job.Text("fun") == "test.sleep" {
		m.ledger.add(slept)
		for m.sleeping.Load() && m.ctx.Err() == nil {
			time.Sleep(retryAfter)
		}
		defer m.ledger.add(woken)
	}
	reply, err := m.request(load)
	for err != nil {
		if !m.pause(retryAfter) {
			return
		}
		m.ledger.add(repeated)
		reply, err = m.request(load)
	}
	// A minion takes any answer for an acknowledgement.
	if reply != true {
		m.t.Errorf("%s returned the job %s, and was answered %v", m.name, job.Text("jid"), reply)
	}
	if value.Truth(result) {
		m.ledger.owe(m.name, job.Text("jid"), result)
		m.ledger.add(acknowledged)
	}
}

func (m *minion) request(load *value.Map) (any, error) {
	ctx, cancel := context.WithTimeout(m.ctx, m.patience())
	defer cancel()
	return m.client.Load().Request(ctx, load)
}

// directlyTo returns the way to one node, round the links.
func (m *minion) directlyTo(node int) channel.DialFunc {
	return channel.To(m.dialer, dial.Master{Addr: m.edge.addr, SNI: m.tenant + "." + nodeDomain(node)})
}

// attempt signs in at a node n times, and is refused a file as often.
func (m *minion) attempt(node, n int) {
	twin := &minion{run: m.run, name: m.name, config: m.config}
	twin.config.Dial = m.directlyTo(node)
	twin.client.Store(channel.New(twin.config))
	defer twin.client.Load().Close()
	for range n {
		ctx, cancel := context.WithTimeout(m.ctx, lab.Timeout)
		_, err := twin.client.Load().SignIn(ctx)
		cancel()
		if err = errors.Join(err, twin.fetchFile("hosts/"+ids[0]+"/key", "")); err != nil {
			m.t.Errorf("%s, with no fault in force: %v", m.name, err)
			return
		}
	}
}

// fetch asks for the pillar and for files, again and again. A request may fail, but an answer must be right.
func (m *minion) fetch() {
	for turn := int64(0); m.pause(fetchEvery/2 + mathrand.N(fetchEvery)); turn++ {
		begun := time.Now()
		if errors.Join(m.fetchPillar(turn), m.fetchFiles(turn)) == nil {
			m.ledger.succeed(served, m.name, begun)
		} else {
			m.ledger.add(failed)
		}
	}
}

// fetchPillar changes a grain each time, so that there is something to store and to render.
func (m *minion) fetchPillar(turn int64) error {
	ctx, cancel := context.WithTimeout(m.ctx, m.patience())
	defer cancel()
	edition := m.edition.Load()
	got, err := m.client.Load().Pillar(ctx, value.MapOf("grains", value.MapOf("turn", turn)))
	if err != nil {
		return err
	}
	if got.Has("_errors") {
		if got.Has("secret") && got.Text("secret") != m.secret("pillar") {
			m.t.Errorf("%s got the pillar %v", m.name, got)
		}
		return errors.New("the pillar failed")
	}
	// A reload may have come meanwhile.
	want := value.MapOf("edition", max(edition, got.Int("edition")), "turn", turn, "secret", m.secret("pillar"))
	if !value.Equal(got, want) {
		m.t.Errorf("%s got the pillar %v, want %v", m.name, got, want)
	}
	return nil
}

func (m *minion) fetchFiles(turn int64) error {
	own, other := "hosts/"+m.id+"/key", "hosts/"+ids[(slices.Index(ids, m.id)+1)%len(ids)]+"/key"
	switch turn % 8 {
	case 0:
		return m.fetchFile("archive", archive(m.tenant))
	case 1, 4, 7:
		got, err := m.request(value.MapOf("cmd", "_file_list", "saltenv", "base"))
		if err == nil && !slices.ContainsFunc(releases, func(release string) bool { return value.Equal(got, fileList(release, own)) }) {
			m.t.Errorf("%s got the list %v, which is no release's", m.name, got)
		}
		return err
	case 2, 6:
		return m.fetchFile(other, "")
	}
	return m.fetchFile(own, m.secret("key"))
}

func fileList(release, own string) (list []any) {
	for _, file := range appFiles(release) {
		list = append(list, "app/"+file)
	}
	return append(list, "archive", own, "page", "site.sls", "top.sls")
}

func (m *minion) fetchFile(path, want string) error {
	for got := ""; ; {
		reply, err := m.request(value.MapOf("cmd", "_serve_file", "saltenv", "base", "path", path, "loc", len(got)))
		if err != nil {
			return err
		}
		chunk, _ := reply.(*value.Map)
		data := string(chunk.Bytes("data"))
		if got += data; data == "" {
			if got != want {
				m.t.Errorf("%s got %d bytes of %s, %.40q, want %d, %.40q", m.name, len(got), path, got, len(want), want)
			}
			return nil
		}
	}
}
