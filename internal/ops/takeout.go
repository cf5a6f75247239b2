package ops

import (
	"context"
	"io"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/ratelimit"
	"strait/internal/takeout"
)

// Backup writes the caller's tenant as a backup that any master can restore.
func (c *Caller) Backup(ctx context.Context, w io.Writer) error {
	return c.takeOut(ctx, "backup.download", func(ctx context.Context, op *operation, progress takeout.Progress) error {
		return takeout.Backup(ctx, op.tenant, w, progress)
	})
}

// ExportKeys sends the keys with which salt-master can serve the tenant's minions.
func (c *Caller) ExportKeys(ctx context.Context, send func(client.ExportedKey) error) error {
	return c.takeOut(ctx, "pki.export", func(ctx context.Context, op *operation, progress takeout.Progress) error {
		return takeout.Keys(ctx, op.tenant, send, progress)
	})
}

// takeOut sends nothing unless the audit log has taken its record.
func (c *Caller) takeOut(ctx context.Context, action string, send func(context.Context, *operation, takeout.Progress) error) error {
	op, err := c.beginIdle(ctx, holds(acl.Admin, ""))
	if err != nil {
		return err
	}
	name := op.tenant.Name()
	return op.takeouts.Run(ctx, name, func(ctx context.Context, progress takeout.Progress) error {
		if err := op.limiter.Take(ratelimit.Limit{What: "backups and exports", Key: "takeouts of " + name, Burst: 20, Interval: 3 * time.Minute}); err != nil {
			return err
		}
		if err := op.audit(action, name, "to "+c.Source); err != nil {
			return err
		}
		return send(ctx, op, progress)
	})
}
