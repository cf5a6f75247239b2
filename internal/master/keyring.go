package master

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"slices"
	"sync"
	"time"

	"strait/auth"
	"strait/internal/master/roster"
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

// A keyring caches a tenant's secrets in their parsed forms.
type keyring struct {
	mu     sync.Mutex
	parsed map[string]func() (any, error)
}

func (k *keyring) forget() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.parsed = nil
}

// loadSecret returns a secret in its parsed form. Callers that ask at once share one attempt, and a failure is not kept.
func loadSecret[T any](ctx context.Context, t *Tenant, name string, parse func([]byte) (T, error)) (T, error) {
	k := &t.keyring
	k.mu.Lock()
	load := k.parsed[name]
	if load == nil {
		load = sync.OnceValues(func() (any, error) {
			secret, err := t.rows.EnsureSecret(context.WithoutCancel(ctx), name, func() ([]byte, error) { return t.newSecret(name) })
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
		k.forget()
		var none T
		return none, err
	}
	return parsed.(T), nil
}

func (t *Tenant) newSecret(name string) ([]byte, error) {
	switch name {
	case CAKey:
		return straittls.NewCA(t.name)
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

func (t *Tenant) secret(ctx context.Context, name string) ([]byte, error) {
	return loadSecret(ctx, t, name, func(secret []byte) ([]byte, error) { return secret, nil })
}

// CA returns the tenant's certificate authority.
func (t *Tenant) CA(ctx context.Context) (*straittls.CA, error) {
	return loadSecret(ctx, t, CAKey, straittls.ParseCA)
}

// Master returns the tenant's master key.
func (t *Tenant) Master(ctx context.Context) (*auth.Master, error) {
	return loadSecret(ctx, t, MasterKey, func(text []byte) (*auth.Master, error) {
		key, err := auth.ParsePrivateKey(text)
		if err != nil {
			return nil, err
		}
		return auth.NewMaster(key), nil
	})
}

func (t *Tenant) ownSigningKey(ctx context.Context) (*rsa.PrivateKey, error) {
	return loadSecret(ctx, t, SigningKey, auth.ParsePrivateKey)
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

// rekey gives the roster the tenant secret as it is now stored. The caller holds the tenant's lock.
func (t *live) rekey(ctx context.Context) error {
	secrets, err := t.rows.Secrets(ctx)
	if err != nil {
		return err
	}
	current, stored := secrets[TenantSecret]
	if !stored { // the tenant was erased, or restored from before its first use
		if _, err := t.rows.StoredBytes(ctx); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if current.Value, err = t.secret(ctx, TenantSecret); err != nil {
			return err
		}
	}
	t.roster.SetSecrets(roster.Secrets{
		Current: current.Value, Previous: secrets[previous(TenantSecret)].Value, From: current.Created.Add(secretDelay),
	})
	return nil
}

// verifyGrain checks a signed grain under the grain key or, until the overlap ends, the one before.
func (t *Tenant) verifyGrain(ctx context.Context, signer auth.GrainSigner, text string) (_ store.GrantRow, refused, err error) {
	grains, expires, refused := signer.Verify(text, time.Now())
	if refused == nil {
		return store.GrantRow{Grains: grains, Expires: expires}, nil, nil
	}
	old, err := t.rows.Secret(ctx, previous(GrainKey))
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
