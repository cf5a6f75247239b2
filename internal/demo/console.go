package demo

import (
	"context"
	"crypto/rand"
	"fmt"

	"strait/internal/client"
	"strait/internal/console"
	"strait/internal/value"
)

// openConsole opens the API's port, and prints a login with a password that only this run has.
func (s *stage) openConsole(ctx context.Context) error {
	if err := s.operators.Listen(); err != nil {
		return err
	}
	api, password := client.Local(s.server.Config().SocketPath(), ""), rand.Text()
	defer api.Close()
	if err := api.Call(ctx, "POST", "/v1/operators/"+operator, value.MapOf("password", password), nil); err != nil {
		return err
	}
	fmt.Fprintf(s.Out, "\n%s http://%s%s\n  user: %s\n  password: %s\n", s.paint(bold, "The console:"), s.operators.Addr(), console.Path, operator, password)
	return nil
}
