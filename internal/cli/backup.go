package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/master"
	"strait/internal/store"
)

// loadForStore is load for a command that needs only the database, and must work although something else is wrong.
func (a *app) loadForStore(cmd *cobra.Command) (cfg *master.Config, fault, err error) {
	if cfg, err = a.load(cmd); err == nil {
		return cfg, nil, nil
	}
	if _, errFile := os.Stat(*a.configPath); errFile != nil {
		return nil, nil, err
	}
	cfg, fault, err = master.LoadStoreConfig(*a.configPath)
	if fault != nil && !errors.Is(fault, master.ErrNoStoreKey) {
		remark(cmd, "warning: the master would not start with this configuration: %v", fault)
	}
	return cfg, fault, err
}

// withStore runs work on a database that exists, whether a server is running or not.
func (a *app) withStore(cmd *cobra.Command, work func(*master.Config, *store.Store) error) error {
	cfg, _, err := a.loadForStore(cmd)
	if err != nil {
		return err
	}
	if _, err := os.Stat(cfg.DatabasePath()); err != nil && cfg.Store == "" {
		return fmt.Errorf("there is no database yet: %w", err)
	}
	db, err := master.InspectStore(cmd.Context(), cfg, daemon.Logger(cmd))
	if err != nil {
		return err
	}
	return errors.Join(work(cfg, db), db.Close())
}

// namedTenant returns the tenant of the flag alone. STRAIT_TENANT is exported once and forgotten, and a backup that
// lacks the other tenants would not show until it was needed.
func (a *app) namedTenant(cmd *cobra.Command) string {
	if cmd.Flags().Changed("tenant") {
		return a.tenant
	}
	if a.tenant != "" {
		remark(cmd, "STRAIT_TENANT does not narrow a %s; only --tenant does.", cmd.Name())
	}
	return ""
}

// hostActor names whoever runs a command that opens the store itself, for the audit log.
func hostActor() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}

func (a *app) backupCommand() *cobra.Command {
	var force, plain bool
	var recipients []string
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the database, or with --tenant one tenant, while the master runs; - is stdout",
		Long: "Save the database, or with --tenant one tenant, as it is at one moment. The master may be running.\n" +
			"The file is encrypted with age, so that the store key opens it. With -, it goes to stdout.\n\n" +
			"With --url, a tenant's administrator saves that tenant for any master to restore. The file then has nothing of\n" +
			"the host's, and none of the secrets among the settings. Only --recipient encrypts it.",
		Example: "  master backup strait.backup\n  master backup --tenant acme --recipient age1... acme.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o := store.BackupOptions{Tenant: a.namedTenant(cmd), Plain: plain, Actor: hostActor(), Destination: "stdout"}
			if o.Recipients, err = parseRecipients(recipients); err != nil {
				return err
			}
			return a.backup(cmd, args[0], force, o)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&force, "force", "f", false, "replace FILE if it is an earlier backup")
	flags.StringArrayVarP(&recipients, "recipient", "r", nil, "encrypt to this public `key` of age's, and not to the store key; may be repeated")
	flags.BoolVar(&plain, "plain", false, "do not encrypt, although the file holds private keys")
	cmd.MarkFlagsMutuallyExclusive("plain", "recipient")
	return a.alsoByURL(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		parsed, err := parseRecipients(recipients)
		if err != nil {
			return err
		}
		return downloadBackup(cmd, api, args[0], force, plain, parsed)
	})
}

func parseRecipients(texts []string) (recipients []age.Recipient, err error) {
	for _, text := range texts {
		// The function is deprecated because it takes X25519 keys beside post-quantum ones, and most keys of age's are such.
		parsed, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(text))) //nolint:staticcheck // see above
		if err != nil {
			// The text is not shown, since it may be the private key.
			return nil, errors.New("--recipient takes a public key that starts with age1, as age-keygen -y prints it")
		}
		recipients = append(recipients, parsed...)
	}
	return recipients, nil
}

func (a *app) backup(cmd *cobra.Command, path string, force bool, o store.BackupOptions) (err error) {
	if path != "-" {
		if o.Destination, err = filepath.Abs(path); err != nil {
			return err
		}
	}
	return a.withStore(cmd, func(cfg *master.Config, db *store.Store) error {
		if path != "-" {
			if err := a.checkBackupFile(cmd.Context(), cfg, db, o.Destination); err != nil {
				return err
			}
		}
		var saved store.Summary
		err := writePrivate(cmd, path, force, func(w io.Writer) (err error) {
			saved, err = db.Backup(cmd.Context(), w, o)
			return err
		})
		if err != nil {
			return err
		}
		remark(cmd, "Saved %s, %s.", describeBackup(saved), saved.Encryption)
		if saved.Plain && !o.Plain {
			remark(cmd, "warning: the file holds private keys in the clear, since there is no store_key; give --recipient, or run: %s",
				daemon.Command("master pki seal"))
		}
		return nil
	})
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
