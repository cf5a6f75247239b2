package main

import (
	"time"

	"strait/internal/lab"
)

const (
	idleStreams = 3000
	connections = 1000
	together    = 8 // connections opened at once
	fanStreams  = 1000
	fanRounds   = 20
	bulkGiB     = 1
	bulkChunk   = 256 << 10

	terminateTurns = 15
)

func idleCost(t lab.T, r *rig) []float64 {
	used := cost(t, r.Pid(), func() { r.hold(t, idleStreams) })
	return []float64{float64(used.memory) / 1024 / idleStreams, float64(used.descriptors) / idleStreams}
}

// connectCost covers a stream's whole life: accept, hello, dial, a reply, close.
func connectCost(t lab.T, r *rig) []float64 {
	used := cost(t, r.Pid(), func() {
		for range connections / together {
			for _, l := range r.open(t, together) {
				l.close()
			}
		}
	})
	return []float64{per(used.cpu, time.Microsecond, connections)}
}

// messageCost sends a job down every stream, and a return up each.
func messageCost(t lab.T, r *rig) []float64 {
	links := r.hold(t, fanStreams)
	message := r.scratch[:messageSize]
	used := cost(t, r.Pid(), func() {
		for range fanRounds {
			for _, l := range links {
				send(t, l.backend, message)
			}
			for _, l := range links {
				receive(t, l.client, message)
				send(t, l.client, message)
			}
			for _, l := range links {
				receive(t, l.backend, message)
			}
		}
	})
	return []float64{per(used.cpu, time.Microsecond, 2*fanRounds*fanStreams)}
}

// bulkCost sends a file down one stream, beside many that have each had a burst
// and would by now have used up a quota of pipes, if they kept them.
func bulkCost(t lab.T, r *rig) []float64 {
	out, in := make([]byte, bulkChunk), make([]byte, bulkChunk)
	transfer := func(l link, chunks int) {
		sent := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < chunks && err == nil; i++ {
				_, err = l.backend.Write(out)
			}
			sent <- err
		}()
		for range chunks {
			receive(t, l.client, in)
		}
		must(t, <-sent)
	}
	for _, l := range r.hold(t, 300) {
		transfer(l, 1)
	}
	l := r.hold(t, 1)[0]
	used := cost(t, r.Pid(), func() {
		transfer(l, bulkGiB<<30/bulkChunk)
	})
	return []float64{per(used.cpu, time.Millisecond, bulkGiB)}
}

// terminateCost leaves its streams open, so that the turns of a round add up to
// idleStreams.
func terminateCost(t lab.T, r *rig) []float64 {
	const streams = idleStreams / terminateTurns
	used := cost(t, r.Pid(), func() { r.hold(r.round, streams) })
	return []float64{float64(used.memory) / 1024 / streams, per(used.cpu, time.Microsecond, streams)}
}

// stormCost is the handshakes of minions that all come back at once.
func stormCost(t lab.T, r *rig) []float64 {
	const atOnce, bursts = 32, 8
	used := cost(t, r.Pid(), func() {
		for range bursts {
			for _, l := range r.open(t, atOnce) {
				t.Cleanup(l.close)
			}
		}
	})
	return []float64{per(used.cpu, time.Microsecond, atOnce*bursts)}
}
