// Package takeout gives a tenant its own data, to take to another host or back to salt-master.
//
//	err := gate.Run(ctx, t.Name(), func(ctx context.Context, progress takeout.Progress) error {
//		return takeout.Backup(ctx, t, w, progress)
//	})
package takeout

import (
	"context"
	"errors"
	"io"

	"strait/internal/client"
	"strait/internal/keyring"
	"strait/internal/refusal"
	"strait/internal/settings"
	"strait/internal/store"
	"strait/internal/tenant"
)

// portableTable is a tenant's table on any host: it names no folder, port or program, and asks for no limit.
const portableTable = "self_service = true\n"

// Backup writes a backup that is not encrypted, since the only key at hand is the host's.
func Backup(ctx context.Context, t *tenant.Tenant, w io.Writer, progress Progress) error {
	if err := t.Rows().Ensure(ctx); err != nil {
		return err
	}
	return t.Rows().Takeout(ctx, progressWriter{w, progress}, store.Takeout{Table: portableTable, HideSecrets: settings.WithoutSecrets})
}

type progressWriter struct {
	io.Writer
	progress Progress
}

func (w progressWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.progress(n)
	return n, err
}

// Keys sends the keys that salt-master needs to serve the tenant's minions. One that is in a file of the host's stays there.
func Keys(ctx context.Context, t *tenant.Tenant, send func(client.ExportedKey) error, progress Progress) error {
	for _, name := range []string{keyring.MasterKey, keyring.SigningKey} {
		secret, err := t.Rows().Secret(ctx, name)
		switch missing := errors.Is(err, store.ErrNotFound); {
		case missing && name == keyring.MasterKey:
			return refusal.Invalidf("the tenant %s has no keys yet", t.Name())
		case name == keyring.SigningKey && (missing || t.Config().SignKey != ""):
			continue
		case err == nil:
			err = send(client.ExportedKey{Name: name, Text: string(secret.Value)})
		}
		if err != nil {
			return err
		}
	}
	for _, keys := range []func(func(store.Minion, error) bool){t.Rows().Minions(ctx), t.Rows().DeniedKeys(ctx)} {
		for key, err := range keys {
			if err == nil {
				err = send(client.ExportedKey{Name: key.ID, State: string(key.State), Text: key.PublicKey})
			}
			if err != nil {
				return err
			}
			progress(len(key.PublicKey))
		}
	}
	return nil
}
