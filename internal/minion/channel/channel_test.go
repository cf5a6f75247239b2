package channel_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"strait/auth"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/minion/mastertest"
	"strait/internal/value"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func client(t *testing.T, m *mastertest.Master, cfg channel.Config) *channel.Client {
	cfg.Minion = auth.Minion{ID: "web01", Key: mastertest.Key(1)}
	if cfg.Dial == nil {
		cfg.Dial = channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: m.Addr})
	}
	c := channel.New(cfg)
	t.Cleanup(c.Close)
	return c
}

func echo(load *value.Map) any { return load.Get("n") }

func TestRequestsNameAndSignAsConfigured(t *testing.T) {
	for _, version := range []int{2, 3} {
		for _, c := range []struct {
			cfg         channel.Config
			file, other bool
		}{
			{channel.Config{}, false, false},
			{channel.Config{SignFileRequests: true}, true, false},
			{channel.Config{SignMessages: true}, true, true},
		} {
			m := mastertest.Start(t, mastertest.Options{})
			c.cfg.Version = version
			client := client(t, m, c.cfg)
			for cmd, want := range map[string]bool{"_serve_file": c.file, "_file_envs": c.file, "_return": c.other} {
				must(client.Request(t.Context(), value.MapOf("cmd", cmd)))
				load := m.Next(cmd)
				if load.Text("id") != "web01" || load.Int("version") != int64(version) {
					t.Errorf("version %d sent %v", version, load)
				}
				load.Delete("version")
				if auth.VerifyRequest(&mastertest.Key(1).PublicKey, 0, load, version) != want {
					t.Errorf("%+v: %s is signed: %v", c.cfg, cmd, !want)
				}
			}
		}
	}
}

func TestRequestsOutliveNewKeysAndHangUps(t *testing.T) {
	signIns := 0
	m := mastertest.Start(t, mastertest.Options{Answer: echo, Pillar: value.MapOf("a", int64(1)), Admit: func(*auth.SignIn) auth.Refusal {
		signIns++
		return ""
	}})
	c := client(t, m, channel.Config{})
	for _, upset := range []func(){func() {}, m.Rotate, m.HangUp} {
		upset()
		var wg sync.WaitGroup
		for n := range int64(20) {
			wg.Go(func() {
				if got, err := c.Request(t.Context(), value.MapOf("cmd", "echo", "n", n)); got != n {
					t.Errorf("request %d got %v, %v", n, got, err)
				}
			})
		}
		wg.Wait()
	}
	m.Rotate()
	if pillar, err := c.Pillar(t.Context(), nil); pillar.Int("a") != 1 {
		t.Errorf("pillar %v, %v", pillar, err)
	}
	if m.Stop(); signIns != 3 {
		t.Errorf("%d sign-ins for three keys", signIns)
	}
}

func TestSilentMasterTimesOut(t *testing.T) {
	c := client(t, nil, channel.Config{Timeout: 20 * time.Millisecond, Dial: func(context.Context, dial.Stream, int) (net.Conn, error) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		return near, nil
	}})
	if _, err := c.SignIn(t.Context()); err == nil || !strings.Contains(err.Error(), "no answer from the master") {
		t.Errorf("got %v", err)
	}
}

func TestPublishesAreChecked(t *testing.T) {
	for _, demanded := range []bool{false, true} {
		m := mastertest.Start(t, mastertest.Options{})
		c := client(t, m, channel.Config{SignedPublishes: demanded})
		sub := must(c.Subscribe(t.Context()))
		defer func() { sub.Close() }()
		signed := func(by *auth.Master, serial int) *value.Map {
			payload := m.Payload(value.MapOf("serial", serial))
			must(0, by.SignPublish(payload, 0))
			return payload
		}
		try := func(what string, payload *value.Map, want bool) {
			t.Helper()
			m.Publish(value.MapOf("enc", "none"))
			m.Publish(payload)
			if _, err := sub.Next(t.Context()); (err == nil) != want || !want && !errors.Is(err, channel.ErrDropped) {
				t.Errorf("%s, sign_pub_messages %v: %v", what, demanded, err)
			}
		}

		try("signed", signed(m.Master, 5), true)
		try("replayed", signed(m.Master, 5), false)
		try("older", signed(m.Master, 4), false)
		try("forged", signed(auth.NewMaster(mastertest.Key(2)), 1000), false)
		try("unsigned", m.Payload(value.MapOf("serial", 6)), !demanded)
		try("after the forgery", signed(m.Master, 7), true)

		m.HangUp()
		sub.Close()
		must(c.SignIn(t.Context()))
		sub = must(c.Subscribe(t.Context()))
		try("replayed on a new stream", signed(m.Master, 7), false)
		old := signed(m.Master, 8)
		m.Rotate()
		try("first under a new key", signed(m.Master, 1), true)
		try("under the old key", old, false)
	}
}
