package relay

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/minion/dial"
	"strait/internal/value"
	"strait/internal/wire"
)

// carrySubscription passes jobs to a subscriber, over as many connections to the master as it takes. The subscriber
// notices none of that, and so does not sign in again. It returns when either of the two ends the subscription.
func (r *Relay) carrySubscription(ctx context.Context, c *client, peer wire.Peer, subscribed wire.Message) {
	ctx, left := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{c}) // ZeroMQ may name further topics
		left()
	})
	defer reading.Wait()
	defer c.Close()

	hello := subscribed.Envelope
	if hello == nil {
		hello = value.MapOf("enc", "zeromq", "name_length", subscribed.NameLength)
	}
	var ticket []byte
	var retry backoff
	for ctx.Err() == nil {
		stream, err := r.openToMaster(ctx, dial.Publish, ticket)
		if errors.Is(err, errNotStrait) {
			return
		} else if err != nil {
			continue
		}
		if ticket != nil {
			r.log.Info("restoring a subscription")
		}
		opened := time.Now()
		err = forwardJobs(ctx, stream, hello, peer)
		// A master ends the subscription of a minion that seems deaf or needs a sign-in. The minion must hear of that.
		if ctx.Err() != nil || !stream.Interrupted() {
			return
		}
		r.throttle.Warn("lost", "lost the connection to the master", zap.Error(err))
		if ticket = stream.Ticket(); time.Since(opened) > maxRetryPause {
			retry = backoff{}
		} else {
			retry.pause(ctx)
		}
	}
}

// forwardJobs passes on only whole jobs, so the subscriber never sees one that was cut short. It closes the stream.
func forwardJobs(ctx context.Context, stream *dial.Shared, hello *value.Map, to wire.Peer) error {
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	frames := wire.NewFrames(stream, fromMaster)
	err := frames.Write(nil, hello)
	for err == nil {
		var body any
		if _, body, err = frames.Read(); err == nil {
			payload, _ := body.([]byte)
			err = to.Publish(payload)
		}
	}
	return err
}
