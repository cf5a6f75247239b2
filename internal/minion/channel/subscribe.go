package channel

import (
	"context"
	"errors"
	"fmt"
	"net"

	"strait/auth"
	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

var (
	// ErrDropped is wrapped by the error for one bad publish. The stream goes on.
	ErrDropped = errors.New("dropped a publish")
	// ErrNotPublisher means that the hello was answered as if it were a request.
	ErrNotPublisher = errors.New("this port takes requests only; a stock master needs publish_port, usually 4505, or publish_sni")
)

// A Subscription is an open publish stream.
type Subscription struct {
	client *Client
	conn   net.Conn
	frames *wire.Frames
}

// Subscribe opens a publish stream. The master does not acknowledge it: one that
// refuses hangs up, which Next reports.
func (c *Client) Subscribe(ctx context.Context) (*Subscription, error) {
	s, err := c.renew(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("sign-in: %w", err)
	}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	conn, err := c.cfg.Dial(ctx, dial.Publish, s.PublishPort)
	if err != nil {
		return nil, err
	}
	sub := &Subscription{c, conn, wire.NewFrames(conn, limits)}
	_, version := c.requestKey(s)
	box := s.Keys.AES.Seal("", value.MapOf("id", c.cfg.Minion.ID, "tok", token))
	if err := sub.frames.Write(nil, value.MapOf("enc", "aes", "load", box, "version", version)); err != nil {
		sub.Close()
		return nil, err
	}
	return sub, nil
}

// Close ends the stream.
func (s *Subscription) Close() { _ = s.conn.Close() }

// Next waits for a publish, and returns its load once its signature and serial
// are checked. Any error but [ErrDropped] ends the stream, as does the end of ctx.
func (s *Subscription) Next(ctx context.Context) (*value.Map, error) {
	defer context.AfterFunc(ctx, s.Close)()
	for {
		_, body, err := s.frames.Read()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		} else if err != nil {
			return nil, readError(err)
		}
		payload, _ := body.(*value.Map) // as 3005 sends it; later masters pack it once more
		if packed, ok := body.([]byte); ok {
			payload, _ = wire.UnmarshalMap(packed)
		}
		if !payload.Has("enc") {
			return nil, ErrNotPublisher
		}
		if payload.Text("enc") == "aes" { // anything else is a heartbeat, and proves nothing
			return s.client.receive(ctx, payload)
		}
	}
}

// receive opens a publish. One that does not open may be under a new key, which a sign-in fetches.
func (c *Client) receive(ctx context.Context, payload *value.Map) (*value.Map, error) {
	session := c.session.Load()
	packed, err := c.openPublish(session, payload)
	if errors.Is(err, wire.ErrWrongKey) {
		if session, err = c.renew(ctx, session); err != nil {
			return nil, fmt.Errorf("sign-in: %w", err)
		}
		packed, err = c.openPublish(session, payload)
	}
	var load *value.Map
	if err == nil {
		load, err = wire.UnmarshalMap(packed)
	}
	if err == nil && load.Has("serial") {
		err = c.advance(session.Keys.AES, load.Int("serial"))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDropped, err)
	}
	return load, nil
}

func (c *Client) openPublish(s *auth.Session, payload *value.Map) ([]byte, error) {
	box := payload.Bytes("load")
	if payload.Has("sig") {
		suite, err := auth.ParseSuite("", payload.Text("sig_algo"))
		if err != nil || !suite.Verify(s.MasterKey, box, payload.Bytes("sig")) {
			return nil, errors.New("its signature is not the master's")
		}
	} else if c.cfg.SignedPublishes {
		return nil, errors.New("it is not signed, and sign_pub_messages is set")
	}
	return s.Keys.AES.Open("", box)
}

// advance refuses a replay. Serials rise for the life of a key, across streams and sign-ins.
func (c *Client) advance(key *wire.Key, serial int64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := string(key.Text())
	if text == c.serialKey && serial <= c.serial {
		return fmt.Errorf("its serial, %d, is not above %d", serial, c.serial)
	}
	c.serialKey, c.serial = text, serial
	return nil
}
