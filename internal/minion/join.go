package minion

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/minion/agent"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

// pollEvery is the pace of sign-ins while a key waits to be accepted.
const pollEvery = 2 * time.Second

// JoinOptions are the choices of "minion join". Only Path is needed.
type JoinOptions struct {
	Path  string // of the configuration to write
	ID    string
	Force bool // replace files that differ, and forget an earlier master's key

	Proxy   string // a URL; if empty, the environment's
	ProxyCA string // a PEM file
	Tunnel  string // if empty, the token's

	// Relay sets up a relay for the stock minion whose configuration is in SaltDir.
	Relay                           bool
	SaltDir                         string
	RelayListen, RelayPublishListen string
}

// Join sets this machine up for the master of a token, and returns its id once
// the key is accepted. It tells of its steps on remarks.
//
// Nothing is written, and the token is not sent, until the master has shown the
// token's CA. The token is never stored, and repeating a join is harmless.
func Join(ctx context.Context, text string, o JoinOptions, remarks io.Writer) (id string, err error) {
	token, err := auth.ParseJoinToken(text)
	if err != nil {
		return "", err
	}
	p, err := newPlan(token, o)
	if err != nil {
		return "", err
	}
	if err := p.checkFiles(); err != nil {
		return "", err
	}
	conn, err := dial.New(p.route).Dial(ctx, p.master, dial.Request)
	if err != nil {
		return "", err
	}
	_ = conn.Close()
	fmt.Fprintf(remarks, "verified the master at %s\n", p.master.Addr)

	if err := p.write(remarks); err != nil {
		return "", err
	}
	if err := p.enrol(ctx, token, remarks); err != nil {
		return "", err
	}
	for _, note := range p.notes {
		fmt.Fprintln(remarks, note)
	}
	return p.id, nil
}

// checkFiles refuses to go on if a file would be changed unasked.
func (p *plan) checkFiles() error {
	for _, f := range p.files {
		old, err := os.ReadFile(f.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err != nil || bytes.Equal(old, f.text) {
			continue
		}
		if err := checkPath(f.path); err != nil {
			return err
		}
		if !p.Force {
			return fmt.Errorf("%s exists and differs; --force replaces it", f.path)
		}
	}
	return nil
}

func (p *plan) write(remarks io.Writer) error {
	if err := os.MkdirAll(filepath.Dir(p.Path), 0o755); err != nil {
		return err
	}
	if _, err := agent.EnsureKey(p.pkiDir); err != nil {
		return err
	}
	if p.Force {
		if err := os.Remove(filepath.Join(p.pkiDir, agent.MasterKeyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, f := range p.files {
		if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
			return err
		}
		// An old file hands its mode down, and may be open to all.
		if err := os.Chmod(f.path, f.mode); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := disk.Write(f.path, f.text, f.mode); err != nil {
			return err
		}
		fmt.Fprintln(remarks, "wrote", f.path)
	}
	return nil
}

// enrol signs in with the token, by the file just written, until the key is accepted.
func (p *plan) enrol(ctx context.Context, token auth.JoinToken, remarks io.Writer) error {
	loaded, err := Load(p.Path)
	if err != nil {
		return err
	}
	cfg := loaded.Agent
	cfg.Grains, cfg.AutosignGrains = value.MapOf(auth.JoinGrain, token.Text()), []string{auth.JoinGrain}
	cfg.ID, cfg.PKIDir, cfg.SigningKey, cfg.Suite = p.id, p.pkiDir, p.signingKey, p.suite
	if cfg.Key, err = agent.ReadKey(cfg.PKIDir); err != nil {
		return err
	}
	// A sign-in alone does not commit a key to an envelope version.
	a, err := agent.New(cfg, zap.NewNop())
	if err != nil {
		return err
	}
	for waiting := false; ; {
		switch err := a.SignIn(ctx); {
		case err == nil:
			return nil
		case errors.Is(err, auth.Pending) && !waiting:
			waiting = true
			fmt.Fprintf(remarks, "the token did not enrol %s: it may be spent, expired, revoked or for other ids, or lack the --id that an id with trusted grains needs\n", p.id)
			fmt.Fprintf(remarks, "waiting for the key %s to be accepted; %s\n", auth.Fingerprint(auth.PublicText(&cfg.Key.PublicKey)), signInAdvice(err, p.id))
		case errors.Is(err, auth.Rejected):
			return fmt.Errorf("%w; %s, or choose another with --id", err, signInAdvice(err, p.id))
		case !waiting: // once waiting, outlast a restart of the master
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the key of %s is not accepted yet: %w", p.id, context.Cause(ctx))
		case <-time.After(pollEvery):
		}
	}
}
