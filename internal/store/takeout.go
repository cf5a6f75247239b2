package store

import (
	"context"
	"io"
	"slices"

	"strait/internal/value"
	"strait/internal/wire"
)

// leftOutOfTakeouts are the tables that name the host's folders, or hold logins that are good on this host.
var leftOutOfTakeouts = []string{"sources", "sessions", "login_codes", "confirmations", "api_tokens"}

// hostActions are those whose details in a tenant's audit log name the host's files or keys.
var hostActions = []string{"backup.create", "pki.import", "key.import"}

// A Takeout has what takes the place of the host's settings, in a backup that a tenant gets of itself.
type Takeout struct {
	Table       string                       // in place of the host's table for the tenant
	HideSecrets func(string) (string, error) // in the keys that the tenant has set, since those are never read back
}

// Takeout writes a plain backup of the tenant, which another host can restore, and which has nothing of this host's.
func (t *Tenant) Takeout(ctx context.Context, w io.Writer, o Takeout) error {
	_, err := t.store.writeBackup(ctx, w, t.tenant, &o)
	return err
}

// keeps reports whether an opened row belongs in the backup, and takes out of it what does not. A nil o keeps all.
func (o *Takeout) keeps(r row) (bool, error) {
	if o == nil {
		return true, nil
	}
	switch r.name {
	case "tenants":
		r.set("settings", o.Table)
	case inOwnSettings:
		return true, o.hideSecrets(r)
	case "secrets":
		return r.secret().Name != wholeKey, nil // which would open the join tokens in jobs
	case "audit":
		if action, _ := r.get("action").(string); slices.Contains(hostActions, action) {
			r.set("detail", "")
		}
	}
	return !slices.Contains(leftOutOfTakeouts, r.name), nil
}

func (o *Takeout) hideSecrets(r row) error {
	packed, _ := r.get("settings").([]byte)
	stored, err := wire.Unmarshal(packed)
	if err != nil {
		return err
	}
	shown, err := o.HideSecrets(value.Str(stored))
	r.set("settings", wire.Marshal(shown))
	return err
}
