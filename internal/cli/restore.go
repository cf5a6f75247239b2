package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/store"
)

func (a *app) restoreCommand() *cobra.Command {
	var o store.RestoreOptions
	var identityFiles []string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup, or with --tenant one tenant of it, into SQLite or PostgreSQL; - is stdin",
		Long: "Load a backup, or with --tenant one tenant of it: all of that, or after an error nothing. Other tenants are left\n" +
			"alone. Running nodes follow, and the tenants' minions sign in again by themselves. The audit log is kept, and so is\n" +
			"whatever was revoked after the backup: keys, tokens, trust, users, passwords, rights and sessions. Added tenants\n" +
			"keep their present settings.",
		Example: "  master restore strait.backup\n  master restore --tenant acme --force --identity key.txt strait.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Tenant, o.Actor = a.namedTenant(cmd), hostActor()
			for _, path := range identityFiles {
				identities, err := store.ReadIdentities(path)
				if err != nil {
					return err
				}
				o.Identities = append(o.Identities, identities...)
			}
			return a.restore(cmd, args[0], o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.Replace, "force", "f", false, "replace what the database has of the backup's tenants")
	flags.StringArrayVarP(&identityFiles, "identity", "i", nil, "open the backup with this `file`: an identity of age's, or another store key; may be repeated")
	flags.BoolVar(&o.UndoWithdrawals, "undo-revocations", false, "also bring back the keys, tokens, trust and users that were revoked after the backup")
	flags.BoolVar(&o.ReplaceSettings, "replace-settings", false, "also give added tenants the settings that they have in the backup")
	flags.BoolVar(&o.ReplaceAudit, "replace-audit", false, "delete the audit records that the backup lacks")
	return cmd
}

func (a *app) restore(cmd *cobra.Command, path string, o store.RestoreOptions) (err error) {
	from := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		defer context.AfterFunc(cmd.Context(), func() { _ = file.Close() })() // it may be a pipe
		from = file
	}
	cfg, fault, err := a.loadForStore(cmd)
	if err != nil {
		return err
	} else if errors.Is(fault, master.ErrNoStoreKey) {
		return fault
	}
	db, err := master.OpenStore(cmd.Context(), cfg, daemon.Logger(cmd))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	restored, err := db.Restore(cmd.Context(), from, o)
	switch {
	case errors.Is(err, store.ErrOccupied):
		return fmt.Errorf("%w; give --force to replace that with the backup's", err)
	case errors.Is(err, store.ErrNoIdentity):
		return fmt.Errorf("%s: %w; name the file of the key that opens it with --identity", path, err)
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	}
	remark(cmd, "Restored %s.", describeBackup(restored))
	describeKeptOut(cmd, restored.KeptOut)
	for _, name := range restored.Tenants {
		if slices.Contains(restored.KeptSettings, name) {
			remark(cmd, "%s keeps its present settings, which differ from the backup's; --replace-settings takes the backup's.", name)
		}
		if lost := restored.Lost[name]; lost != nil {
			remark(cmd, "warning: %s: accepted after the backup, and must enrol again: %s", name, some(lost, len(lost)))
		}
	}
	if cfg.StoreKey == "" {
		remark(cmd, "warning: the database holds it in the clear, since there is no store_key; run: %s", daemon.Command("master pki seal"))
	}
	return nil
}

var keptOutTitles = map[store.Access]string{
	store.KeyAccess:      "minions' keys that were deleted, rejected or replaced",
	store.TrustAccess:    "trusted grains that were withdrawn from",
	store.TokenAccess:    "join tokens that were revoked or spent",
	store.UserAccess:     "users that were removed, or their earlier passwords or rights",
	store.SessionAccess:  "sessions that were ended, of",
	store.APITokenAccess: "programs' tokens that were revoked",
	store.SecretAccess:   "keys that were rotated",
	store.TenantAccess:   "the whole tenant, which was removed",
	store.ServiceAccess:  "its service, since it was suspended",
}

// describeKeptOut writes a line for each tenant and kind.
func describeKeptOut(cmd *cobra.Command, kept []store.KeptOut) {
	if len(kept) == 0 {
		return
	}
	remark(cmd, "Kept out, because it was revoked after the backup (--undo-revocations brings it all back):")
	for len(kept) > 0 {
		first, names := kept[0], []string(nil)
		for ; len(kept) > 0 && kept[0].Tenant == first.Tenant && kept[0].Kind == first.Kind; kept = kept[1:] {
			names = append(names, kept[0].Name)
		}
		owner := first.Tenant
		if owner == store.Host {
			owner = "the host"
		}
		remark(cmd, "  %s: %s: %s", owner, keptOutTitles[first.Kind], some(names, 50))
	}
}
