//go:build e2e

package soak

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"strait/internal/lab"
)

// A link is a stretch of network. Stop cuts it, and Start mends it.
type link struct {
	*toxiproxy.Proxy
	up, down *valve // towards the master, and from it
}

func newLink(t *testing.T, to string) *link {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &link{Proxy: toxiproxy.NewProxy(api, to, lab.FreeAddr(t), to)}
	add := func(stream string) *valve {
		added, err := l.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "valve", "stream": %q}`, stream)))
		if err != nil {
			t.Fatal(err)
		}
		return added.Toxic.(*valve)
	}
	l.up, l.down = add("upstream"), add("downstream")
	if err := l.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Stop)
	return l
}

// A valve holds bytes back, in one direction of a link. It is a toxic of our own that stays in place, because toxiproxy
// waits for every connection when one is added or removed, and so for ever for one that is blocked.
type valve struct {
	shut    atomic.Bool
	delay   atomic.Int64 // a time.Duration
	delayed atomic.Int64 // how many pieces have been
}

func init() { toxics.Register("valve", new(valve)) }

// GetBufferSize lets a delay's worth of pieces be on their way at once.
func (*valve) GetBufferSize() int { return 64 }

func (v *valve) Pipe(stub *toxics.ToxicStub) {
	for piece := range stub.Input {
		for v.shut.Load() {
			time.Sleep(50 * time.Millisecond)
		}
		if delay := time.Duration(v.delay.Load()); delay > 0 {
			time.Sleep(delay - time.Since(piece.Timestamp))
			v.delayed.Add(1)
		}
		stub.Output <- piece
	}
	stub.Close()
}
