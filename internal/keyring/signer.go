package keyring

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
	"strait/internal/config"
	"strait/internal/daemon"
	"strait/internal/textfile"
)

// Config says where the master key's signature comes from, if not from the tenant's own signing key.
type Config struct {
	SignKey      string `toml:"master_sign_key"`
	KeySignature string `toml:"master_pubkey_signature"`
}

// A Signer gives the master key the signature that minions with verify_master_pubkey_sign demand: from the tenant's own
// signing key, from a file that masters share, or ready made by a key that is kept offline.
type Signer struct {
	ring      *Keyring
	private   *rsa.PrivateKey // from master_sign_key
	public    *rsa.PublicKey  // nil if the key is the tenant's own
	signature string          // from master_pubkey_signature

	last atomic.Pointer[endorsed]
}

type endorsed struct {
	master *auth.Master
	auth.Endorsement
}

// OpenSigner reads the files. Unless told not to check, it checks an offline signature against the bytes that minions
// will be sent.
func (k *Keyring) OpenSigner(ctx context.Context, c *Config, check bool, errorf config.TableErrorf) (*Signer, error) {
	g, keyFile := &Signer{ring: k}, c.SignKey
	if keyFile == "" && c.KeySignature != "" {
		keyFile = filepath.Join(filepath.Dir(c.KeySignature), "master_sign.pub") // where Salt keeps it
	}
	if keyFile != "" {
		if err := g.readKey(keyFile); err != nil && c.SignKey != "" {
			return nil, errorf("master_sign_key", "%w", err)
		} else if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, errorf("master_pubkey_signature", "%w", err)
		}
	}
	if !check {
		return g, nil
	}
	if c.KeySignature == "" {
		if g.public != nil && g.private == nil {
			return nil, errorf("master_sign_key", "this is a public key, so master_pubkey_signature must give its signature")
		}
		return g, nil
	}
	text, err := textfile.Read(c.KeySignature)
	if err == nil {
		g.signature = strings.TrimSpace(string(text))
		_, err = g.Endorsement(ctx)
	}
	if err != nil {
		return nil, errorf("master_pubkey_signature", "%w (make one with: %s; and name the signing key's "+
			"public half in master_sign_key)", err, daemon.Command("master pki sign"))
	}
	return g, nil
}

// HasPrivateFile reports whether master_sign_key holds a private key.
func (g *Signer) HasPrivateFile() bool { return g.private != nil }

func (g *Signer) readKey(path string) error {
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

// Endorsement returns the signature of the master key.
func (g *Signer) Endorsement(ctx context.Context) (auth.Endorsement, error) {
	master, err := g.ring.Master(ctx)
	if err != nil {
		return nil, err
	}
	if last := g.last.Load(); last != nil && last.master == master { // any change of a secret makes a new master
		return last.Endorsement, nil
	}
	private, public := g.private, g.public
	if public == nil {
		if private, err = g.ring.ownSigningKey(ctx); err != nil {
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

// PublicKey returns the key that minions keep as master_sign.pub.
func (g *Signer) PublicKey(ctx context.Context) (*rsa.PublicKey, error) {
	if g.public != nil {
		return g.public, nil
	}
	private, err := g.ring.ownSigningKey(ctx)
	if err != nil {
		return nil, err
	}
	return &private.PublicKey, nil
}
