package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
)

const (
	manyRouteCount = 10_000
	reloadTarget   = 50 // ms of CPU
)

// routeTables writes the routes from first up to end, exact and wildcard in
// equal parts. Each edition gives them other names and backends.
func routeTables(first, end, edition int) string {
	var text strings.Builder
	for i := first; i < end; i++ {
		fmt.Fprintf(&text, "[[route]]\nnames = ['%s.t%d-%d.bench.test']\nbackends = ['127.1.%d.%d:%d']\n",
			[]string{"salt", "*"}[i%2], i, edition, i/250, i%250+1, 4506+edition)
	}
	return text.String()
}

// manyRoutes shows that a connection costs no more beside many routes and streams.
func manyRoutes(t lab.T, rounds int, out *table) (missed []string) {
	for _, c := range []struct{ routes, streams int }{{1, 0}, {manyRouteCount, 0}, {manyRouteCount, capacity(t) - 2*together}} {
		scoped(t, func(t lab.T) {
			r := newRig(t, straitCommand, proxySetup{routes: routeTables(1, c.routes, 0)})
			r.hold(t, c.streams)
			var connects []float64
			for range 4 * rounds {
				connects = append(connects, connectCost(t, r)...)
			}
			out.add(fmt.Sprintf("CPU µs per connection; routes: %d, streams: %d", c.routes, c.streams), figure(median(connects)), "none")
		})
	}
	return nil
}

// A reloadCase says where manyRouteCount routes are, and how many each reload finds changed.
type reloadCase struct {
	files   int // included ones; with none, the routes are in the main file
	changed int
	streams int
}

func reloadCosts(t lab.T, rounds int, out *table) (missed []string) {
	const all = manyRouteCount
	for _, c := range []reloadCase{{0, 1, 0}, {0, 1, idleStreams}, {100, 100, 0}, {all, 1, 0}, {0, all, 0}} {
		scoped(t, func(t lab.T) {
			title := fmt.Sprintf("CPU ms per reload of %d routes; changed: %d, included files: %d, streams: %d", all, c.changed, c.files, c.streams)
			used, verdict := c.measure(t, 2*rounds), fmt.Sprint(reloadTarget)
			if used > reloadTarget {
				verdict, missed = verdict+", MISSED", append(missed, title)
			}
			out.add(title, figure(used), verdict)
		})
	}
	return missed
}

// measure returns the mean, which has the collector's work in it. Each reload
// also finds a new route, which must then carry a stream.
func (c reloadCase) measure(t lab.T, reloads int) float64 {
	dir := lab.Dir(t)
	r := newRig(t, straitCommand, proxySetup{include: dir, routes: c.write(t, dir, 0, "")})
	r.hold(t, c.streams)
	var used time.Duration
	for edition := 1; edition <= reloads; edition++ {
		name := fmt.Sprintf("new%d.bench.test", edition)
		r.routes = c.write(t, dir, edition, fmt.Sprintf("[[route]]\nnames = [%q]\nbackends = [%q]\n", name, r.backend.Addr()))
		r.writeStraitConfig(t)
		used += cost(t, r.Pid(), func() {
			r.Signal(syscall.SIGHUP)
			r.WaitForCount("reloaded", edition)
		}).cpu
		r.hello = recordHello(name)
		r.open(t, 1)[0].close()
	}
	return per(used, time.Millisecond, reloads)
}

// write puts an edition in the included files that it changes, or else returns
// it for the main file. It ends with last.
func (c reloadCase) write(t lab.T, dir string, edition int, last string) string {
	unchanged := manyRouteCount - c.changed
	if c.files == 0 {
		return routeTables(0, unchanged, 0) + routeTables(unchanged, manyRouteCount, edition) + last
	}
	each := manyRouteCount / c.files
	for first := 0; first < manyRouteCount; first += each {
		if edition > 0 && first < unchanged {
			continue
		}
		text := routeTables(first, first+each, edition)
		if first+each == manyRouteCount {
			text += last
		}
		must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(first, ".toml")), []byte(text), 0o644))
	}
	return ""
}
