package ops

import (
	"cmp"
	"context"

	"strait/internal/client"
	"strait/internal/installer"
)

// CreateWithCommand is Create, and also gives the line that joins a machine. The line downloads from the master's public
// URL, or else from dialled: the URL at which the caller reached the master, or "".
func (t Tokens) CreateWithCommand(ctx context.Context, asked client.TokenRequest, dialled string) (made client.NewToken, err error) {
	recipe, err := installer.NewRecipe(asked.JoinChoices)
	if err != nil {
		return made, err
	}
	if made.Credential, err = t.Create(ctx, asked.CredentialRequest); err != nil {
		return made, err
	}
	s := t.caller.service
	made.Command, made.Installs = s.Installer.Command(cmp.Or(s.PublicURL(), dialled), made.Text, recipe)
	return made, nil
}
