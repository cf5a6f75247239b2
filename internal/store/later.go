package store

import (
	"cmp"
	"errors"
	"slices"
)

// later is what a tenant has before a restore, and the backup may be too old to have.
type later struct {
	settings string   // empty unless it was added by command
	own      string   // the keys that it has set for itself
	accepted []string // ids, sorted
}

func (tx *Tx) readLater() (l later, err error) {
	// Settings that cannot be read are not kept: a restore must also repair those.
	if row, err := tx.TenantRow(tx.ctx); err == nil {
		l.settings, l.own = row.Settings, row.Own
	}
	l.accepted, err = all(tx.ctx, tx.sql, column[string], `SELECT id FROM minions WHERE tenant = $1 AND state = $2 ORDER BY id`, tx.tenant, string(Accepted))
	return l, err
}

// keepLaterSettings puts back the tenant's settings, which may guard more than the backup's, and notes the minions that
// the restore has lost.
func (r *restore) keepLaterSettings(tx *Tx, before later) error {
	if err := r.flush(tx.ctx); err != nil {
		return err
	}
	restored, err := tx.readLater()
	if err != nil {
		return err
	}
	for _, id := range before.accepted {
		if _, found := slices.BinarySearch(restored.accepted, id); !found {
			r.summary.Lost[tx.tenant] = append(r.summary.Lost[tx.tenant], id)
		}
	}
	settings, own := cmp.Or(before.settings, restored.settings), cmp.Or(before.own, restored.own)
	if r.ReplaceSettings || settings == restored.settings && own == restored.own {
		return nil
	}
	r.summary.KeptSettings = append(r.summary.KeptSettings, tx.tenant)
	return errors.Join(tx.PutSettings(settings), tx.PutOwnSettings(own))
}
