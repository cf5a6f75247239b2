package minion

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
	Start bool // also start the services, and wait for the machine to answer a ping

	ProxyOptions
	Tunnel string // if empty, the token's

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
	var start *startup
	if o.Start {
		if start, err = newStartup(p, remarks); err != nil {
			return "", err
		}
	}
	if err := p.verifyMaster(ctx); err != nil {
		return "", err
	}
	p.addConfig()
	if err := p.checkFiles(); err != nil {
		return "", err
	}
	fmt.Fprintf(remarks, "verified the master at %s\n", p.master.Addr)
	for _, note := range p.notes {
		fmt.Fprintln(remarks, note)
	}
	if o.Start {
		return p.id, start.run(ctx, token)
	}
	return p.id, p.setUp(ctx, token, remarks)
}

func (p *plan) verifyMaster(ctx context.Context) error {
	dialer := dial.New(p.route)
	conn, err := dialer.Dial(ctx, p.master, dial.Request)
	if err != nil {
		return err
	}
	_ = conn.Close()
	p.keepProxyScheme(dialer.ProxyScheme())
	return nil
}

// checkFiles refuses to go on if a file would be changed unasked.
func (p *plan) checkFiles() error {
	for _, f := range slices.Concat(p.files, p.stockFiles) {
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

// setUp is a join without --start.
func (p *plan) setUp(ctx context.Context, token auth.JoinToken, remarks io.Writer) error {
	if _, err := agent.EnsureKey(p.pkiDir); err != nil {
		return err
	}
	if p.Force {
		if err := os.Remove(filepath.Join(p.pkiDir, agent.MasterKeyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, f := range slices.Concat(p.files, p.stockFiles) {
		if err := f.write(remarks); err != nil {
			return err
		}
	}
	cfg, err := p.identity()
	if err != nil {
		return err
	}
	if err := p.enrol(ctx, cfg, token, remarks); err != nil {
		return err
	}
	fmt.Fprintln(remarks, strings.Join(p.next, "\n"))
	return nil
}

func (f plannedFile) write(remarks io.Writer) error {
	// The relay's user must read some of these, so the modes hold whatever the umask.
	dir := filepath.Dir(f.path)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := cmp.Or(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
			return err
		}
	}
	// An old file hands its mode down, and may be open to all.
	if err := os.Chmod(f.path, f.mode); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := cmp.Or(disk.Write(f.path, f.text, f.mode), os.Chmod(f.path, f.mode)); err != nil {
		return err
	}
	fmt.Fprintln(remarks, "wrote", f.path)
	return nil
}

// identity returns how to speak as the minion, by the file just written.
func (p *plan) identity() (cfg agent.Config, err error) {
	loaded, err := Load(p.Path)
	if err != nil {
		return cfg, err
	}
	cfg = loaded.Agent
	cfg.ID, cfg.PKIDir, cfg.SigningKey, cfg.Suite = p.id, p.pkiDir, p.signingKey, p.suite
	cfg.Key, err = agent.ReadKey(cfg.PKIDir)
	return cfg, err
}

// enrol signs in with the token until the key is accepted.
func (p *plan) enrol(ctx context.Context, cfg agent.Config, token auth.JoinToken, remarks io.Writer) error {
	cfg.Grains, cfg.AutosignGrains = value.MapOf(auth.JoinGrain, token.Text()), []string{auth.JoinGrain}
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
