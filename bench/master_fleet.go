package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	atOnce       = 16 // requests in flight, apart from the returns of a job, which all come together
	runsPerTurn  = 50
	hashesPerRun = 20
	filesPerTurn = 4
	// One minion in so many asks for the pillar with macros and imports.
	templatedShare = 4
)

// A fleet is the simulated minions of one master. They check every answer.
type fleet struct {
	t       lab.T
	site    *site
	master  contender
	minions []*simulated
}

type simulated struct {
	*channel.Client
	auth.Minion
	echoed chan string // the text of each test.echo that it has answered
}

// each calls work with 0 to n-1, several at once.
func (f *fleet) each(n int, work func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	if err := group.Wait(); err != nil {
		f.t.Fatalf("%s: %v", f.master.name, err)
	}
}

// grow connects minions until there are n.
func (f *fleet) grow(n int) {
	listening, stop := context.WithCancel(context.Background())
	var listeners sync.WaitGroup
	f.t.Cleanup(func() { stop(); listeners.Wait() })
	first := len(f.minions)
	for i := first; i < n; i++ {
		m := auth.Minion{ID: fmt.Sprintf("web%03d.example.com", i), Key: f.site.keys[i%minionKeys]}
		client := channel.New(channel.Config{Minion: m, Version: 3, Dial: channel.To(dial.New(dial.Config{Plain: true}), f.master.at)})
		f.t.Cleanup(client.Close)
		f.minions = append(f.minions, &simulated{client, m, make(chan string, 1)})
	}
	f.each(n-first, func(ctx context.Context, i int) error {
		m := f.minions[first+i]
		session, err := m.Client.SignIn(ctx)
		if err != nil {
			return err
		}
		m.MasterKey = session.MasterKey
		publishes, err := m.Subscribe(ctx)
		if err == nil {
			listeners.Go(func() { m.listen(listening, publishes) })
		}
		return err
	})
}

// listen answers pings and state runs. Whoever ran the job reports an answer that is missing.
func (m *simulated) listen(ctx context.Context, publishes *channel.Subscription) {
	for job, err := publishes.Next(ctx); err == nil; job, err = publishes.Next(ctx) {
		ret := value.MapOf("cmd", "_return", "success", true, "return", true, "retcode", 0,
			"jid", job.Get("jid"), "fun", job.Get("fun"), "fun_args", []any{}, "user", job.Get("user"))
		switch fun := job.Text("fun"); {
		case fun == "test.ping":
			_, _ = m.Request(ctx, ret)
		case fun == "state.sls":
			ret.Update(value.MapOf("return", appliedStates(), "out", "highstate"))
			_, _ = m.Request(ctx, ret)
		case fun == "test.echo" && value.AsList(job.Get("tgt"))[0] == m.ID:
			m.echo(ctx, job)
		}
	}
}

// answered runs test.ping on all, with the master's own command, and returns how many minions said True.
func (f *fleet) answered(timeout string) (n int) {
	// With --static, salt would run a batch of 100%, which pings every minion once more to find out who is there.
	result := lab.Run(f.t, f.master.salt("--out=json", "--timeout="+timeout, "*", "test.ping"))
	returns := map[string]any{}
	for printed := json.NewDecoder(strings.NewReader(result.Stdout)); printed.More(); {
		if printed.Decode(&returns) != nil { // each minion has a document of its own, and anything else is no answer
			break
		}
	}
	for _, m := range f.minions {
		if returns[m.ID] == true {
			n++
		}
	}
	return n
}

// awaitAll is needed because a subscription is not acknowledged.
func (f *fleet) awaitAll() {
	lab.Eventually(f.t, "all minions to answer "+f.master.name, func() bool { return f.answered("10") == len(f.minions) })
}

func (f *fleet) ping(int) int {
	for range f.master.repeats {
		if n := f.answered("60"); n != len(f.minions) {
			f.t.Fatalf("%s: %d of %d minions answered", f.master.name, n, len(f.minions))
		}
	}
	return f.master.repeats * len(f.minions)
}

// share returns the minions whose turn it is.
func (f *fleet) share(turn int) []*simulated {
	return f.minions[turn*len(f.minions)/masterTurns : (turn+1)*len(f.minions)/masterTurns]
}

// fetchLightPillars asks for each minion's first pillar, which has its grains stored too.
func (f *fleet) fetchLightPillars(turn int) int { return f.fetchPillars(f.share(turn), lightEnv) }

// fetchTemplatedPillars asks for only some minions' pillars, since salt-master takes long over each.
func (f *fleet) fetchTemplatedPillars(turn int) int {
	minions := f.share(turn)
	return f.fetchPillars(minions[:len(minions)/templatedShare], templatedEnv)
}

// fetchPillars sends grains that name the environment, so that a minion's first request for each has them stored anew.
func (f *fleet) fetchPillars(minions []*simulated, env string) int {
	f.each(len(minions), func(ctx context.Context, i int) error {
		id := minions[i].ID
		grains := siteGrains(id)
		grains.Set("stage", env)
		pillar, err := minions[i].Pillar(ctx, value.MapOf("grains", grains, "pillarenv", env))
		if err != nil {
			return err
		}
		host, _, _ := strings.Cut(id, ".")
		text := pillar.String()
		if other, _ := f.site.answers.LoadOrStore(env+"/"+id, text); other != text || pillar.Map("app4").Text("host") != host {
			return fmt.Errorf("the pillar of %s is %s, and the other master's is %s", id, text, other)
		}
		return nil
	})
	return len(minions)
}

// hashFiles has minions ask for one hash after another, as in a state run.
func (f *fleet) hashFiles(turn int) int {
	runs := f.master.repeats * runsPerTurn
	f.each(runs, func(ctx context.Context, run int) error {
		m := f.minions[(turn*runs+run)%len(f.minions)]
		for i := range hashesPerRun {
			path := smallFile(run*hashesPerRun + i)
			reply, err := m.Request(ctx, value.MapOf("cmd", "_file_hash", "path", path, "saltenv", "base"))
			if err != nil {
				return err
			}
			if hash, _ := reply.(*value.Map); hash.Text("hsum") != fmt.Sprintf("%x", sha256.Sum256([]byte(f.site.files[path]))) {
				return fmt.Errorf("the hash of %s is given as %v", path, reply)
			}
		}
		return nil
	})
	return runs * hashesPerRun
}

func (f *fleet) fetchLargeFile(turn int) int {
	f.each(filesPerTurn, func(ctx context.Context, i int) error {
		m, whole := f.minions[(turn*filesPerTurn+i)%len(f.minions)], f.site.files[largeFile]
		for at := 0; ; {
			reply, err := m.Request(ctx, value.MapOf("cmd", "_serve_file", "path", largeFile, "saltenv", "base", "loc", at))
			chunk, _ := reply.(*value.Map)
			data := chunk.Bytes("data")
			switch {
			case err != nil, len(data) == 0 && at == len(whole):
				return err
			case len(data) == 0, string(data) != whole[at:min(at+len(data), len(whole))]:
				return fmt.Errorf("%s is wrong at byte %d", largeFile, at)
			}
			at += len(data)
		}
	})
	return filesPerTurn * largeFileSize >> 20
}

func (f *fleet) signInAgain(turn int) int {
	minions := f.share(turn)
	f.each(len(minions), func(ctx context.Context, i int) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.master.at.Addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		return minions[i].signInAsStock(wire.NewFrames(conn, wire.Limits{}))
	})
	return len(minions)
}

// signInAsStock adds what a stock minion sends once it knows its master, and ours does not: a token that the master
// must decrypt and send back.
func (m *simulated) signInAsStock(frames *wire.Frames) error {
	token := []byte(auth.NewNonce())
	sealed, err := rsa.EncryptOAEP(sha1.New(), rand.Reader, m.MasterKey, token, nil)
	if err != nil {
		return err
	}
	_, err = m.Minion.SignIn(func(load *value.Map) (*value.Map, error) {
		load.Set("token", sealed)
		if err := frames.Write(value.MapOf("mid", 1), value.MapOf("enc", "clear", "load", load, "version", 3)); err != nil {
			return nil, err
		}
		_, body, err := frames.Read()
		if err != nil {
			return nil, err
		}
		reply, _ := body.(*value.Map)
		answer, _ := wire.UnmarshalMap(reply.Bytes("load"))
		if echo, _ := rsa.DecryptOAEP(sha1.New(), nil, m.Key, answer.Bytes("token"), nil); !bytes.Equal(echo, token) {
			return nil, errors.New("the token of a sign-in did not come back")
		}
		return reply, nil
	})
	return err
}
