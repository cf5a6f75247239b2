// Package channel is a minion's side of Salt's protocol, on the tcp transport:
// sign in, make requests, fetch the pillar, receive publishes.
//
//	c := channel.New(channel.Config{
//		Minion: auth.Minion{ID: "web01", Key: key},
//		Dial:   channel.To(dial.New(route), dial.Master{Addr: "salt.example.com:443"}),
//	})
//	defer c.Close()
//	envs, err := c.Request(ctx, value.MapOf("cmd", "_file_envs"))
//
// It keeps nothing on disk, runs no jobs, and does not subscribe again when a
// stream ends.
package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

// A DialFunc opens a stream. For publishes it is given the port that the master advertised.
type DialFunc func(ctx context.Context, s dial.Stream, advertised int) (net.Conn, error)

// A Dialer is a [dial.Dialer] or a [dial.Pool].
type Dialer interface {
	Dial(context.Context, dial.Master, dial.Stream) (net.Conn, error)
}

// To returns the DialFunc for one master.
func To(d Dialer, master dial.Master) DialFunc {
	return func(ctx context.Context, s dial.Stream, advertised int) (net.Conn, error) {
		m := master
		if m.PublishPort == dial.Advertised {
			m.PublishPort = advertised
		}
		return d.Dial(ctx, m, s)
	}
}

// Config describes a client.
type Config struct {
	Minion auth.Minion
	Dial   DialFunc
	// Version is the envelope's, 2 or 3. Zero means 3 unless the master knows only 2.
	Version int

	SignMessages     bool // sign every request
	SignFileRequests bool // sign those to the fileserver
	// SignedPublishes drops a publish that has no signature. A wrong one is always dropped.
	SignedPublishes bool

	Timeout time.Duration // for each answer; zero means a minute
}

// fileCommands are the requests that SignFileRequests covers.
var fileCommands = []string{
	"_serve_file", "_file_hash", "_file_hash_and_stat", "_file_find", "_file_list",
	"_file_list_emptydirs", "_dir_list", "_symlink_list", "_file_envs", "_file_recv",
}

// errStaleKey means that the master wants a new sign-in.
var errStaleKey = errors.New("the master does not take our key")

// A Client speaks to one master as one minion. It is safe for concurrent use.
type Client struct {
	cfg   Config
	token func() ([]byte, error)
	links pool

	signingIn chan struct{} // a lock that can be given up on
	session   atomic.Pointer[auth.Session]

	mu        sync.Mutex
	serial    int64  // of the last publish,
	serialKey string // which came under this key
}

// New returns a client, which connects when it is first used.
func New(cfg Config) *Client {
	cfg.Timeout = cmp.Or(cfg.Timeout, time.Minute)
	c := &Client{cfg: cfg, signingIn: make(chan struct{}, 1)}
	c.token = sync.OnceValues(c.cfg.Minion.Token)
	c.links.init(cfg.Dial, cfg.Timeout)
	return c
}

// Close ends the request connections, and so the requests that wait on them.
// The client may be used again.
func (c *Client) Close() { c.links.close() }

// SignIn gets new keys from the master. If they are withheld, the error is an
// [auth.Refusal]. The other methods call it when they need to.
func (c *Client) SignIn(ctx context.Context) (*auth.Session, error) {
	return c.renew(ctx, c.session.Load())
}

// renew signs in, unless another call has replaced the stale session already.
func (c *Client) renew(ctx context.Context, stale *auth.Session) (*auth.Session, error) {
	if s := c.session.Load(); s != stale {
		return s, nil
	}
	select {
	case c.signingIn <- struct{}{}:
		defer func() { <-c.signingIn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s := c.session.Load(); s != stale {
		return s, nil
	}
	minion := c.cfg.Minion
	if stale != nil {
		minion.MasterKey = stale.MasterKey
	}
	s, err := minion.SignIn(func(load *value.Map) (*value.Map, error) {
		body, err := c.links.exchange(ctx, value.MapOf("enc", "clear", "load", load, "version", cmp.Or(c.cfg.Version, 3)))
		reply, ok := body.(*value.Map)
		if err == nil && !ok {
			err = unexpected(body)
		}
		return reply, err
	})
	if err != nil {
		return nil, err
	}
	c.session.Store(s)
	return s, nil
}

// Request sends a load, which has "cmd" and that command's fields, and returns the reply.
func (c *Client) Request(ctx context.Context, load *value.Map) (reply any, err error) {
	err = c.ask(ctx, load, func(s *auth.Session, nonce string, body any) error {
		box, ok := body.([]byte)
		if !ok {
			return unexpected(body)
		}
		key, _ := c.requestKey(s)
		packed, err := key.Open(nonce, box)
		if errors.Is(err, wire.ErrWrongKey) {
			return errStaleKey
		} else if err == nil {
			reply, err = wire.Unmarshal(packed)
		}
		return err
	})
	return reply, err
}

// Pillar asks for the pillar. fields are the request's own: "grains", and maybe
// "saltenv", "pillarenv" and "pillar_override". Faults come under the key "_errors".
func (c *Client) Pillar(ctx context.Context, fields *value.Map) (pillar *value.Map, err error) {
	load := value.MapOf("cmd", "_pillar", "ver", "2", "grains", &value.Map{}, "saltenv", nil, "pillarenv", nil,
		"pillar_override", &value.Map{}, "extra_minion_data", &value.Map{})
	for k, v := range fields.All() {
		load.Set(k, v)
	}
	err = c.ask(ctx, load, func(s *auth.Session, nonce string, body any) (err error) {
		reply, _ := body.(*value.Map)
		if !reply.Has("key") {
			return unexpected(body)
		}
		pillar, err = c.cfg.Minion.OpenPillar(s.MasterKey, nonce, reply)
		return err
	})
	return cmp.Or(pillar, &value.Map{}), err
}

// ask sends load and gives the answer to open. If the key is stale, it signs in and asks once more.
func (c *Client) ask(ctx context.Context, load *value.Map, open func(s *auth.Session, nonce string, body any) error) error {
	var stale *auth.Session
	for {
		s, err := c.renew(ctx, stale)
		if err != nil {
			return fmt.Errorf("sign-in: %w", err)
		}
		nonce := auth.NewNonce()
		envelope, err := c.seal(s, nonce, load)
		if err != nil {
			return err
		}
		body, err := c.links.exchange(ctx, envelope)
		if err == nil {
			err = open(s, nonce, body)
		}
		if err == nil {
			return nil
		} else if stale != nil || !errors.Is(err, errStaleKey) {
			return fmt.Errorf("%s: %w", load.Text("cmd"), err)
		}
		stale = s
	}
}

func (c *Client) requestKey(s *auth.Session) (key *wire.Key, version int) {
	if c.cfg.Version == 2 || s.Keys.Session == nil {
		return s.Keys.AES, 2
	}
	return s.Keys.Session, 3
}

// seal returns the envelope for a load. Unlike a stock minion, it names the
// sender inside every box, in either version.
func (c *Client) seal(s *auth.Session, nonce string, load *value.Map) (*value.Map, error) {
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	key, version := c.requestKey(s)
	if c.cfg.Version > version {
		return nil, errors.New("the master knows only envelope version 2")
	}
	envelope := value.MapOf("enc", "aes", "load", nil, "version", version)
	load = load.Copy()
	load.Set("id", c.cfg.Minion.ID)
	load.Set("tok", token)
	load.Set("nonce", nonce)
	if version == 3 {
		encryption, signing := c.cfg.Minion.Suite.Names()
		envelope.Set("id", c.cfg.Minion.ID)
		envelope.Set("enc_algo", encryption)
		envelope.Set("sig_algo", signing)
		load.Set("ts", time.Now().Unix())
	}
	if c.cfg.SignMessages || c.cfg.SignFileRequests && slices.Contains(fileCommands, load.Text("cmd")) {
		if err := c.cfg.Minion.SignRequest(load, version); err != nil {
			return nil, err
		}
	}
	envelope.Set("load", key.Seal("", load))
	return envelope, nil
}

// unexpected is the error for an answer in the clear where another was due.
func unexpected(body any) error {
	if body == "bad load" {
		return errStaleKey
	}
	return fmt.Errorf("the master answers %.200q", value.Str(body))
}
