package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/master"
	"strait/internal/tenant"
)

func (a *app) pkiCommand() *cobra.Command {
	pki := &cobra.Command{
		Use:     "pki",
		Short:   "Print, list and replace a tenant's keys and certificates",
		Example: "  master pki ca.crt --tenant acme > ca.crt",
		Args:    cobra.NoArgs,
	}
	pki.AddCommand(
		a.printCommand("ca.crt", "Print the CA that minions verify the tenant's TLS by", caCertificate),
		a.printCommand("master.pub", "Print the master key, exactly as minions are sent it", masterKey),
		a.printCommand("master_sign.pub", "Print the key that signs the master key", signingKey),
		a.printCommand("master_finger", "Print the master key's fingerprint, for a minion's master_finger", masterFinger),
		a.printCommand("ca_fingerprint", "Print the CA's fingerprint, for a minion's ca_fingerprint", caFingerprint),
		a.hostCACommand(),
		signCommand(),
		a.keyStatusCommand(),
		a.rotateCommand(),
		a.sealCommand(),
	)
	return pki
}

func (a *app) printCommand(name, short string, text func(context.Context, *tenant.Tenant) (string, error)) *cobra.Command {
	return &cobra.Command{
		Use:     name,
		Short:   short,
		Example: "  master pki " + name + " --tenant acme",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withTenant(cmd, master.OpenKeys, func(t *tenant.Tenant) error {
				text, err := text(cmd.Context(), t)
				if err != nil {
					return err
				}
				// The master key has no final newline, and what is piped to a signer must not gain one.
				if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) && name == "master.pub" {
					text += "\n"
				}
				_, err = io.WriteString(cmd.OutOrStdout(), text)
				return err
			})
		},
	}
}

func (a *app) hostCACommand() *cobra.Command {
	return &cobra.Command{
		Use:     "host-ca.crt",
		Short:   "Print the CA of the API's certificate, for clients that dial no tenant",
		Example: "  master pki host-ca.crt > host-ca.crt",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withServer(cmd, master.OpenKeys, func(server *master.Server) error {
				ca, err := server.HostCA(cmd.Context())
				if err == nil {
					_, err = cmd.OutOrStdout().Write(ca.CertPEM())
				}
				return err
			})
		},
	}
}

func caCertificate(ctx context.Context, t *tenant.Tenant) (string, error) {
	ca, err := t.Keyring.CA(ctx)
	if err != nil {
		return "", err
	}
	return string(ca.CertPEM()), nil
}

func caFingerprint(ctx context.Context, t *tenant.Tenant) (string, error) {
	ca, err := t.Keyring.CA(ctx)
	if err != nil {
		return "", err
	}
	return ca.Fingerprint() + "\n", nil
}

func masterKey(ctx context.Context, t *tenant.Tenant) (string, error) {
	key, err := t.Keyring.Master(ctx)
	if err != nil {
		return "", err
	}
	return key.PublicText(), nil
}

func masterFinger(ctx context.Context, t *tenant.Tenant) (string, error) {
	text, err := masterKey(ctx, t)
	if err != nil {
		return "", err
	}
	return auth.Fingerprint(text) + "\n", nil
}

func signingKey(ctx context.Context, t *tenant.Tenant) (string, error) {
	key, err := t.Setup().Signer.PublicKey(ctx)
	if err != nil {
		return "", err
	}
	return auth.PublicText(key) + "\n", nil
}

func signCommand() *cobra.Command {
	var algorithm string
	cmd := &cobra.Command{
		Use:   "sign SIGNING_KEY MASTER_PUB",
		Short: "Print the master_pubkey_signature for a master key, on the machine that keeps the signing key",
		Example: "  master pki master.pub > master.pub\n" +
			"  master pki sign master_sign.pem master.pub > master_pubkey_signature",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			suite, err := auth.ParseSuite("", algorithm)
			if err != nil {
				return fmt.Errorf("--algorithm %q is neither PKCS1v15-SHA1 nor PKCS1v15-SHA224", algorithm)
			}
			signer, err := disk.Parse(args[0], auth.ParsePrivateKey)
			if err != nil {
				return err
			}
			key, err := disk.Parse(args[1], auth.ParsePublicKey)
			if err != nil {
				return err
			}
			signature, err := auth.Endorse(signer, auth.PublicText(key), suite)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), signature)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&algorithm, "algorithm", "PKCS1v15-SHA1", "the minions' signing_algorithm")
	return cmd
}
