package cli

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/migrate"
	"strait/internal/store"
)

// alsoByURL lets a command that opens the store itself call the API instead. STRAIT_URL counts only where there is no
// configuration, since a host's script that exports it must keep saving every tenant.
func (a *app) alsoByURL(cmd *cobra.Command, remote func(*cobra.Command, *client.Client, []string) error) *cobra.Command {
	onHost := cmd.RunE
	byAPI := a.apiCommand(cmd, remote).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, err := os.Stat(*a.configPath)
		noConfig := errors.Is(err, os.ErrNotExist) && !cmd.Flags().Changed("config")
		if cmd.Flags().Changed("url") || cmd.Flags().Changed("socket") || os.Getenv("STRAIT_URL") != "" && noConfig {
			return byAPI(cmd, args)
		}
		return onHost(cmd, args)
	}
	return cmd
}

// downloadBackup encrypts on this machine, so that the master needs to know nothing of the recipients.
func downloadBackup(cmd *cobra.Command, api *client.Client, path string, force, plain bool, recipients []age.Recipient) error {
	if old, err := os.Stat(path); err == nil && path != "-" && old.Mode().IsRegular() && old.Size() > 0 && !store.IsBackup(path) {
		return errNotABackup(path)
	}
	err := writePrivate(cmd, path, force, func(w io.Writer) error {
		if len(recipients) == 0 {
			return api.Call(cmd.Context(), http.MethodPost, "backup", nil, w)
		}
		encrypted, err := age.Encrypt(w, recipients...)
		if err == nil {
			err = api.Call(cmd.Context(), http.MethodPost, "backup", nil, encrypted)
		}
		if err != nil {
			return err
		}
		return encrypted.Close()
	})
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the master broke off the backup: %w", err)
	} else if err != nil {
		return err
	}
	remark(cmd, "Saved the tenant. The secrets among its settings are left out, so set them again after a restore.")
	if len(recipients) == 0 && !plain {
		remark(cmd, "warning: the file holds private keys in the clear; give --recipient to encrypt it")
	}
	return nil
}

func downloadKeys(cmd *cobra.Command, api *client.Client, o migrate.ExportOptions) (*migrate.Report, error) {
	var keys []client.ExportedKey
	for message, err := range api.Stream(cmd.Context(), http.MethodPost, "export", nil) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, client.ExportedKey{Name: message.Text("name"), State: message.Text("state"), Text: message.Text("text")})
	}
	return migrate.ExportKeys(keys, o)
}
