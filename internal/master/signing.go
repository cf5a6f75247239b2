package master

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"strait/auth"
	"strait/internal/daemon"
	"strait/internal/textfile"
)

// signing is how a tenant's master key gets the signature that minions with verify_master_pubkey_sign demand: from the
// tenant's own signing key, from a file that masters share, or ready made by a key that is kept offline.
type signing struct {
	private   *rsa.PrivateKey // from master_sign_key
	public    *rsa.PublicKey  // nil if the key is the tenant's own
	signature string          // from master_pubkey_signature

	last atomic.Pointer[endorsed]
}

type endorsed struct {
	master *auth.Master
	auth.Endorsement
}

// openSigning reads the files, and checks an offline signature against the bytes that minions will be sent.
func (s *setup) openSigning(t *Tenant) error {
	keyFile := s.SignKey
	if keyFile == "" && s.KeySignature != "" {
		keyFile = filepath.Join(filepath.Dir(s.KeySignature), "master_sign.pub") // where Salt keeps it
	}
	if keyFile != "" {
		if err := s.signing.readKey(keyFile); err != nil && s.SignKey != "" {
			return s.errorf("master_sign_key", "%w", err)
		} else if err != nil && !errors.Is(err, os.ErrNotExist) {
			return s.errorf("master_pubkey_signature", "%w", err)
		}
	}
	if s.uncheckedSignature {
		return nil
	}
	if s.KeySignature == "" {
		if s.signing.public != nil && s.signing.private == nil {
			return s.errorf("master_sign_key", "this is a public key, so master_pubkey_signature must give its signature")
		}
		return nil
	}
	text, err := textfile.Read(s.KeySignature)
	if err == nil {
		s.signing.signature = strings.TrimSpace(string(text))
		_, err = s.endorsement(t.server.ctx, t)
	}
	if err != nil {
		return s.errorf("master_pubkey_signature", "%w (make one with: %s; and name the signing key's "+
			"public half in master_sign_key)", err, daemon.Command("master pki sign"))
	}
	return nil
}

func (g *signing) readKey(path string) error {
	text, err := textfile.ReadPEM(path)
	if err != nil {
		return err
	}
	if strings.Contains(string(text), "PUBLIC KEY") {
		g.public, err = auth.ParsePublicKey(text)
	} else if g.private, err = auth.ParsePrivateKey(text); err == nil {
		g.public = &g.private.PublicKey
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (s *setup) endorsement(ctx context.Context, t *Tenant) (auth.Endorsement, error) {
	master, err := t.Master(ctx)
	if err != nil {
		return nil, err
	}
	g := &s.signing
	if last := g.last.Load(); last != nil && last.master == master { // any change of a secret makes a new master
		return last.Endorsement, nil
	}
	private, public := g.private, g.public
	if public == nil {
		if private, err = t.ownSigningKey(ctx); err != nil {
			return nil, err
		}
		public = &private.PublicKey
	}
	next := &endorsed{master: master}
	if g.signature == "" {
		next.Endorsement = master.EndorseWith(private)
	} else if next.Endorsement, err = master.EndorseOffline(public, g.signature); err != nil {
		return nil, err
	}
	g.last.Store(next)
	return next.Endorsement, nil
}

// SigningPublicKey returns the key that minions keep as master_sign.pub.
func (t *Tenant) SigningPublicKey(ctx context.Context) (*rsa.PublicKey, error) {
	if public := t.setup.Load().signing.public; public != nil {
		return public, nil
	}
	private, err := t.ownSigningKey(ctx)
	if err != nil {
		return nil, err
	}
	return &private.PublicKey, nil
}
