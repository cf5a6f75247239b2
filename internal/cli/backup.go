package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/store"
)

// withStore runs work on the database, whether a server is running or not.
func (a *app) withStore(cmd *cobra.Command, create bool, work func(*store.Store) error) error {
	cfg, err := a.load(cmd)
	if err != nil {
		return err
	}
	if _, err := os.Stat(cfg.DatabasePath()); err != nil && cfg.Store == "" && !create {
		return fmt.Errorf("there is no database yet: %w", err)
	}
	db, err := master.OpenStore(cmd.Context(), cfg, daemon.Logger(cmd))
	if err != nil {
		return err
	}
	return errors.Join(work(db), db.Close())
}

// hostActor names whoever runs a command that opens the store itself, for the audit log.
func hostActor() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func (a *app) backupCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the database, or with --tenant one tenant, while the master runs; - is stdout",
		Long: "Save the database, or with --tenant one tenant, as it is at one moment. The master may be running.\n" +
			"The file holds private keys, unencrypted, so only its owner can read it. With -, it goes to stdout.",
		Example: "  master backup strait.backup\n  master backup --tenant acme - | age -r age1... > acme.backup.age",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withStore(cmd, false, func(db *store.Store) error {
				var saved store.Summary
				err := writePrivate(cmd, args[0], force, func(w io.Writer) (err error) {
					saved, err = db.Backup(cmd.Context(), w, a.tenant)
					return err
				})
				if err == nil {
					remark(cmd, "Saved %s.", describeBackup(saved))
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace FILE if it exists")
	return cmd
}

func describeBackup(s store.Summary) string {
	return fmt.Sprintf("%s (%s), %s, as of %s", counted(len(s.Tenants), "tenant"), some(s.Tenants, 5),
		counted(int(s.Rows), "row"), s.Taken.Local().Format(time.DateTime))
}

// writePrivate writes to stdout, or to a file that only its owner can read and that appears once it is whole.
func writePrivate(cmd *cobra.Command, path string, force bool, write func(io.Writer) error) error {
	buffered := func(to io.Writer) error {
		w := bufio.NewWriterSize(to, 64<<10)
		if err := write(w); err != nil {
			return err
		}
		return w.Flush()
	}
	if path == "-" {
		if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
			return errors.New("a backup is not text; send it to a file or a pipe")
		}
		return buffered(cmd.OutOrStdout())
	}
	if old, err := os.Lstat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name one, or - for stdout", path)
	} else if err == nil && !force {
		return fmt.Errorf("%s exists; give --force to replace it", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) // it is gone after a rename
	if err := errors.Join(buffered(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil && !force {
		return fmt.Errorf("%s has appeared meanwhile; give --force to replace it", path)
	}
	return os.Rename(file.Name(), path)
}

func (a *app) restoreCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup, or with --tenant one tenant of it, into SQLite or PostgreSQL; - is stdin",
		Long: "Load a backup, or with --tenant one tenant of it: all of that, or after an error nothing. Other tenants are left\n" +
			"alone. Running nodes follow, and the tenants' minions sign in again by themselves.",
		Example: "  master restore strait.backup\n  master restore --tenant acme --force strait.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			from := cmd.InOrStdin()
			if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				defer context.AfterFunc(cmd.Context(), func() { _ = file.Close() })() // it may be a pipe
				from = file
			}
			return a.withStore(cmd, true, func(db *store.Store) error {
				restored, err := db.Restore(cmd.Context(), from, store.RestoreOptions{Tenant: a.tenant, Replace: force, Actor: hostActor()})
				if errors.Is(err, store.ErrOccupied) {
					return fmt.Errorf("%w; give --force to replace that with the backup's", err)
				} else if err != nil {
					return fmt.Errorf("%s: %w", args[0], err)
				}
				remark(cmd, "Restored %s.", describeBackup(restored))
				return nil
			})
		},
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace what the database has of the backup's tenants")
	return cmd
}
