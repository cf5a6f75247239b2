// Package keyring has one tenant's secrets: its master key, signing key, certificate authority, grain key and the
// secret behind its minions' AES keys. It makes each when it is first needed, caches it, and plans its rotation.
//
//	ring := keyring.New("acme", rows)
//	master, err := ring.Master(ctx)
package keyring

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"slices"
	"sync"
	"time"

	"strait/auth"
	"strait/internal/fleet/roster"
	"strait/internal/store"
	straittls "strait/tls"
)

// The names of a tenant's secrets in the store. Each is made when it is first needed.
const (
	MasterKey    = "master.pem"      // signs every reply to a sign-in or a pillar request
	SigningKey   = "master_sign.pem" // signs the master key, unless master_sign_key names another
	CAKey        = "ca.pem"          // with its certificate
	TenantSecret = "tenant.secret"   // the minions' AES keys are derived from it
	GrainKey     = "grain.key"       // signs grains
)

// A Keyring caches a tenant's secrets in their parsed forms. It is safe for concurrent use.
type Keyring struct {
	tenant string
	rows   *store.Tenant

	mu     sync.Mutex
	parsed map[string]func() (any, error)
}

// New returns a tenant's keyring, and reads nothing.
func New(tenant string, rows *store.Tenant) *Keyring { return &Keyring{tenant: tenant, rows: rows} }

// Forget empties the cache. The owner calls it whenever a secret has changed in the store.
func (k *Keyring) Forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.parsed = nil
}

// loadSecret returns a secret in its parsed form. Callers that ask at once share one attempt, and a failure is not kept.
func loadSecret[T any](ctx context.Context, k *Keyring, name string, parse func([]byte) (T, error)) (T, error) {
	k.mu.Lock()
	load := k.parsed[name]
	if load == nil {
		load = sync.OnceValues(func() (any, error) {
			secret, err := k.rows.EnsureSecret(context.WithoutCancel(ctx), name, func() ([]byte, error) { return k.newSecret(name) })
			if err != nil {
				return nil, err
			}
			return parse(secret.Value)
		})
		if k.parsed == nil {
			k.parsed = map[string]func() (any, error){}
		}
		k.parsed[name] = load
	}
	k.mu.Unlock()

	parsed, err := load()
	if err != nil {
		k.Forget()
		var none T
		return none, err
	}
	return parsed.(T), nil
}

func (k *Keyring) newSecret(name string) ([]byte, error) {
	switch name {
	case CAKey:
		return straittls.NewCA(k.tenant)
	case MasterKey, SigningKey:
		key, err := auth.GenerateKey()
		if err != nil {
			return nil, err
		}
		return auth.PrivateText(key), nil
	}
	secret := make([]byte, 32)
	rand.Read(secret)
	return secret, nil
}

// Secret returns a secret as it is stored.
func (k *Keyring) Secret(ctx context.Context, name string) ([]byte, error) {
	return loadSecret(ctx, k, name, func(secret []byte) ([]byte, error) { return secret, nil })
}

// CA returns the tenant's certificate authority.
func (k *Keyring) CA(ctx context.Context) (*straittls.CA, error) {
	return loadSecret(ctx, k, CAKey, straittls.ParseCA)
}

// Master returns the tenant's master key.
func (k *Keyring) Master(ctx context.Context) (*auth.Master, error) {
	return loadSecret(ctx, k, MasterKey, func(text []byte) (*auth.Master, error) {
		key, err := auth.ParsePrivateKey(text)
		if err != nil {
			return nil, err
		}
		return auth.NewMaster(key), nil
	})
}

func (k *Keyring) ownSigningKey(ctx context.Context) (*rsa.PrivateKey, error) {
	return loadSecret(ctx, k, SigningKey, auth.ParsePrivateKey)
}

// previous names what is kept of a secret that has been replaced. It expires with the overlap.
func previous(name string) string { return name + ".previous" }

// overlapOf returns until when the secret before the named one is honoured, or zero if it is not.
func overlapOf(secrets map[string]store.Secret, name string) time.Time {
	if until := secrets[previous(name)].Expires; until.After(time.Now()) {
		return until
	}
	return time.Time{}
}

// secretDelay is how long after a rotation new epochs still take the old tenant secret, so that every node has heard.
const secretDelay = time.Minute

// Rekey gives a roster the tenant secret as it is now stored.
func (k *Keyring) Rekey(ctx context.Context, minions *roster.Roster) error {
	secrets, err := k.rows.Secrets(ctx)
	if err != nil {
		return err
	}
	current, stored := secrets[TenantSecret]
	if !stored { // the tenant was erased, or restored from before its first use
		if _, err := k.rows.StoredBytes(ctx); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if current.Value, err = k.Secret(ctx, TenantSecret); err != nil {
			return err
		}
	}
	minions.SetSecrets(roster.Secrets{
		Current: current.Value, Previous: secrets[previous(TenantSecret)].Value, From: current.Created.Add(secretDelay),
	})
	return nil
}

// GrainSigner returns what signs and verifies the grains of one id.
func (k *Keyring) GrainSigner(ctx context.Context, id string) (auth.GrainSigner, error) {
	key, errKey := k.Secret(ctx, GrainKey)
	generation, errGeneration := k.rows.Generation(ctx, id)
	return auth.GrainSigner{Key: key, Tenant: k.tenant, ID: id, Generation: generation}, errors.Join(errKey, errGeneration)
}

// VerifyGrain checks a signed grain under the grain key or, until the overlap ends, the one before.
func (k *Keyring) VerifyGrain(ctx context.Context, signer auth.GrainSigner, text string) (_ store.GrantRow, refused, err error) {
	grains, expires, refused := signer.Verify(text, time.Now())
	if refused == nil {
		return store.GrantRow{Grains: grains, Expires: expires}, nil, nil
	}
	old, err := k.rows.Secret(ctx, previous(GrainKey))
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return store.GrantRow{}, nil, err
	}
	if signer.Key = old.Value; old.Expires.After(time.Now()) {
		if grains, expires, err := signer.Verify(text, time.Now()); err == nil {
			return store.GrantRow{Grains: grains, Expires: slices.MinFunc([]time.Time{expires, old.Expires}, time.Time.Compare)}, nil, nil
		}
	}
	return store.GrantRow{}, refused, nil
}
