package minion

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/minion/agent"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/outputter"
)

const (
	// answerLimit is how long the doctor waits for the answer to a sign-in.
	answerLimit = 15 * time.Second
	// settleTime is how long a publish stream must stay open. A master does not
	// acknowledge a subscription, but hangs up on one that it refuses.
	settleTime = 1500 * time.Millisecond
)

// Doctor tries every hop to each master, writes a line for each to w, and
// reports whether all worked. It signs in with the key that the minion has,
// which for a relay is the stock minion's. It changes no file.
func Doctor(ctx context.Context, cfg *Config, w io.Writer) (healthy bool, err error) {
	if err := cfg.identify(); err != nil {
		return false, err
	}
	healthy = true
	for _, m := range cfg.Agent.Masters {
		fmt.Fprintln(w, "master", m.Addr)
		e := diagnosis{cfg: cfg, master: m, w: w}
		healthy = e.reach(ctx) && e.checkSignIn(ctx) && healthy
	}
	return healthy, ctx.Err()
}

// A diagnosis is the doctor's check of one master.
type diagnosis struct {
	cfg    *Config
	master dial.Master
	w      io.Writer
}

func (e diagnosis) line(verdict, hop, text string) {
	fmt.Fprintf(e.w, "  %-4s  %-7s  %s\n", verdict, hop, strings.ReplaceAll(outputter.Safe(text), "\n", " "))
}

// fail always returns false.
func (e diagnosis) fail(hop, cause, advice string) bool {
	e.line("FAIL", hop, cause)
	if advice != "" {
		e.line("", "", advice)
	}
	return false
}

// reach tries the hops below Salt's protocol.
func (e diagnosis) reach(ctx context.Context) bool {
	route := e.cfg.Agent.Dial
	route.Trace = func(hop dial.Hop, detail string) { e.line("ok", string(hop), detail) }
	conn, err := dial.New(route).Dial(ctx, e.master, dial.Request)
	if failed, ok := errors.AsType[*dial.Error](err); ok {
		return e.fail(string(failed.Hop), failed.Cause(), failed.Advice)
	}
	if route.Plain {
		e.line("off", string(dial.HopTLS), "ssl is false")
	}
	_ = conn.Close()
	return true
}

// checkSignIn signs in and subscribes.
func (e diagnosis) checkSignIn(ctx context.Context) bool {
	cfg := e.cfg.Agent
	cfg.RequestTimeout = answerLimit
	var err error
	if cfg.Key, err = agent.ReadKey(cfg.PKIDir); errors.Is(err, fs.ErrNotExist) {
		return e.fail("sign-in", "not tried: there is no key in "+cfg.PKIDir,
			"run \""+daemon.Command("minion join TOKEN")+"\" or start the minion; for a relay, set salt_config_dir to the stock minion's folder")
	} else if err != nil {
		return e.fail("sign-in", err.Error(), "run the doctor as the minion's user")
	}
	who := cfg.ID + " (" + auth.Fingerprint(auth.PublicText(&cfg.Key.PublicKey)) + ")"

	client, err := signIn(ctx, cfg, e.master)
	if err != nil {
		return e.fail("sign-in", who+": "+err.Error(), signInAdvice(err, cfg.ID))
	}
	defer client.Close()
	e.line("ok", "sign-in", "accepted as "+who)

	err = listen(ctx, client)
	if errors.Is(err, channel.ErrNotPublisher) {
		return e.fail("publish", err.Error(), "")
	} else if failed, ok := errors.AsType[*dial.Error](err); ok {
		return e.fail("publish", string(failed.Hop)+" "+failed.Cause(), "check publish_port and publish_sni, or "+failed.Advice)
	} else if err != nil {
		return e.fail("publish", err.Error(), "check publish_port and publish_sni, and the master's log")
	}
	e.line("ok", "publish", "subscribed, and the stream stays open")
	return true
}

// signIn returns a client that has signed in.
//
// The doctor must send no request with it. A request commits a key to its envelope version, which a stock minion's
// release may not know. A sign-in or a subscription does not.
func signIn(ctx context.Context, cfg agent.Config, m dial.Master) (*channel.Client, error) {
	a, err := agent.New(cfg, zap.NewNop())
	if err != nil {
		return nil, err
	}
	client, err := a.Client(m)
	if err != nil {
		return nil, err
	}
	if _, err := client.SignIn(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// listen fails unless a publish stream lasts for settleTime.
func listen(ctx context.Context, client *channel.Client) error {
	sub, err := client.Subscribe(ctx)
	if err != nil {
		return err
	}
	defer sub.Close()
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	if _, err = sub.Next(ctx); errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

func signInAdvice(err error, id string) string {
	switch {
	case errors.Is(err, auth.Pending):
		return fmt.Sprintf("on the master, compare the fingerprint and run: %s %q", daemon.Command("master key -a"), id)
	case errors.Is(err, auth.Rejected):
		return fmt.Sprintf("if this machine should have that id, run on the master: %s %q", daemon.Command("master key -d"), id)
	case errors.Is(err, auth.Full):
		return "raise the master's limit, or delete keys that are not in use"
	}
	return "ask the master why (" + daemon.Command("master diagnose ID") + "); a stock master must have transport: tcp for this step"
}
