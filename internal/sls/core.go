package sls

import "context"

// A core is a render's hold on [Renderer.Turn].
type core struct {
	turn func(context.Context) (done func(), _ error) // nil if the render needs none of its own
	done func()                                       // nil unless it is held
}

func (r *Renderer) coreFor(in *Input) *core {
	if in.HasCore {
		return &core{}
	}
	return &core{turn: r.Turn}
}

func (c *core) take(ctx context.Context) error {
	if c.turn == nil {
		return nil
	}
	done, err := c.turn(ctx)
	if err == nil {
		c.done = done
	}
	return err
}

func (c *core) release() {
	if c.done != nil {
		c.done()
		c.done = nil
	}
}
