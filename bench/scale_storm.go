package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"strait/internal/value"
)

const (
	// maxStorm bounds the storm, which is half the fleet. It is more than a small master signs in before minions give up.
	maxStorm = 5000
	// A connected minion is pinged this often, and this many times before the storm.
	probePause  = 50 * time.Millisecond
	calmSamples = 30
)

// probeIDs are the minions that are pinged in the storm. Only the first keeps its request connection.
var probeIDs = [...]string{"probe-keeps", "probe-dials"}

func (l layout) stormSize() int { return min(l.minions/2, maxStorm) }

// storm has many minions drop their streams and sign in again all at once, and pings two that stay connected.
func (d *deployment) storm() {
	operator := d.hosts[0].operator(scaleTenant)
	defer operator.Close()
	sample := func(times *[len(probeIDs)][]float64) {
		for i, id := range probeIDs {
			time.Sleep(probePause)
			start, returned := time.Now(), false
			for message, err := range operator.Stream(d.ctx, "POST", "jobs", value.MapOf("tgt", []any{id}, "tgt_type", "list", "fun", "test.ping", "timeout", 600)) {
				must(d.t, err)
				returned = returned || message.Get("return") == true
			}
			if !returned {
				d.t.Fatalf("the connected minion %s did not answer", id)
			}
			times[i] = append(times[i], per(time.Since(start), time.Millisecond, 1))
		}
	}
	var calm, stormy [len(probeIDs)][]float64
	for range calmSamples {
		sample(&calm)
	}

	const signIns, dropped = "_auth", "busy"
	asked, refused, start := d.metric("requests_total", signIns), d.metric("refusals_total", dropped), time.Now()
	d.meanwhile = func() { sample(&stormy) }
	d.awaitReturn(func() {
		for _, driver := range d.drivers[1:] {
			driver.Signal(syscall.SIGUSR1)
		}
	}, len(d.drivers)-1, 0)
	fmt.Printf("A storm of %d minions drained in %s s. The master was asked for %.0f sign-ins, and dropped %.0f of those and of the handshakes undone.\n\n",
		d.stormSize(), figure(time.Since(start).Seconds()), d.metric("requests_total", signIns)-asked, d.metric("refusals_total", dropped)-refused)

	results := table{{"Ping of a connected minion, ms", "calm median", "storm median", "storm worst", "pings in the storm"}}
	for i, what := range [...]string{"its request connection is open", "it opens one for each return"} {
		results.add(what, figure(median(calm[i])), figure(median(stormy[i])), figure(slices.Max(stormy[i])), strconv.Itoa(len(stormy[i])))
	}
	results.print(os.Stdout)
}
