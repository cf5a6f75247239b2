package ops

import (
	"context"

	"strait/internal/client"
	"strait/internal/value"
)

// OutputDefaults returns how the tenant wants its state runs shown. Any user may ask.
func (c *Caller) OutputDefaults(ctx context.Context) (client.OutputDefaults, error) {
	op, err := c.beginIdle(ctx, anyCaller)
	if err != nil {
		return client.OutputDefaults{}, err
	}
	settings := op.tenant.Config()
	return client.OutputDefaults{StateOutput: settings.StateOutput, StateVerbose: *settings.StateVerbose}, nil
}

// PublicOptions returns those of the tenant's master options that hold no secret.
func (i Invocation) PublicOptions() (*value.Map, error) { return i.op.pinned().PublicOptions() }
