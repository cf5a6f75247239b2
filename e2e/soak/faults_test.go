//go:build e2e

package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
)

func (r *run) faults() []fault {
	var back []*link
	for _, n := range r.nodes {
		back = append(back, n.link)
	}
	faults := []fault{
		r.kill(r.edge), r.cut("front", r.front), r.stall("front", r.front), r.delay("front", r.front),
		r.cut("back", r.nodes[0].link), r.stall("back", back...), r.delay("back", back...),
		r.edgeReload(), r.badEdgeReload(), r.masterReload(), r.badMasterReload(), r.badPolicy(), r.deafMinions(),
		r.deploy(), r.unmountRoot(), r.renameRoot(), r.renameBranch(), r.longOutage(),
	}
	for _, n := range r.nodes {
		faults = append(faults, r.kill(n.server))
	}
	if r.database != nil {
		return append(faults, r.crashDatabase())
	}
	return append(faults, r.fullDisk())
}

func (r *run) counter(e event) func() int { return func() int { return r.ledger.count(e) } }

// outage takes something away for a moment. The minions may have no way to notice amid another fault, or if all of them
// are at the other node.
func (r *run) outage(down, up func()) int {
	before := r.ledger.count(broken)
	down()
	r.await("a stream to break", func() bool { return r.amid || len(r.nodes) > 1 || r.ledger.count(broken) > before })
	r.linger()
	up()
	return r.ledger.count(broken) - before
}

func (r *run) kill(s *server) fault {
	return fault{name: "kill " + s.title, sign: string(broken), kills: true, strike: func() int { return r.outage(s.kill, s.start) }}
}

func (r *run) cut(which string, l *link) fault {
	return fault{name: "cut the " + which + " link", sign: string(broken), strike: func() int {
		return r.outage(l.Stop, func() { r.check(l.Start()) })
	}}
}

// stall stops a link in one direction or both. When only answers stop, the master stores returns that come again.
func (r *run) stall(which string, links ...*link) fault {
	return fault{
		name: "stall the " + which + " link", sign: string(failed),
		strike: func() int {
			ways := 1 + r.dice.IntN(3)
			return r.bite(r.counter(failed), func() {
				for _, l := range links {
					l.up.shut.Store(ways&1 != 0)
					l.down.shut.Store(ways&2 != 0)
				}
			})
		},
		heal: func() {
			for _, l := range links {
				l.up.shut.Store(false)
				l.down.shut.Store(false)
			}
		},
	}
}

func (r *run) delay(which string, links ...*link) fault {
	set := func(d time.Duration) {
		for _, l := range links {
			l.up.delay.Store(int64(d))
			l.down.delay.Store(int64(d))
		}
	}
	delayed := func() (pieces int) {
		for _, l := range links {
			pieces += int(min(l.up.delayed.Load(), l.down.delayed.Load()))
		}
		return pieces
	}
	return fault{
		name: "delay the " + which + " link", sign: "pieces delayed",
		strike: func() int {
			return r.bite(delayed, func() {
				set(time.Duration(50+r.dice.IntN(400)) * time.Millisecond)
				r.linger()
			})
		},
		heal: func() { set(0) },
	}
}

func (r *run) crashDatabase() fault {
	return fault{name: "crash the database", sign: string(failed), strike: func() int {
		defer r.database.Start()
		return r.bite(r.counter(failed), func() {
			r.database.Crash()
			r.linger()
		})
	}}
}

// fullDisk shrinks the disk to what it holds. The master goes on for as long as its log has room that it can reuse. Since
// no job starts after that, some are started before, and return only then.
func (r *run) fullDisk() fault {
	return fault{
		name: "fill the disk", sign: "jobs and returns refused",
		strike: func() int {
			r.sleeping.Store(true)
			r.startSleepers()
			jobs := r.bite(r.counter(unpublished), func() { r.await("the disk to shrink", r.shrinkDisk) })
			before := r.ledger.count(repeated)
			r.sleeping.Store(false)
			r.await("their returns to be refused, or stored", func() bool {
				return r.ledger.count(repeated) > before || r.ledger.count(woken) == r.ledger.count(slept)
			})
			return jobs + r.ledger.count(repeated) - before
		},
		heal: func() { r.check(r.resizeDisk(diskSize())) },
	}
}

// shrinkDisk reports false if more was written just then.
func (s *site) shrinkDisk() bool {
	var disk syscall.Statfs_t
	s.check(syscall.Statfs(s.disk, &disk))
	err := s.resizeDisk(int64(disk.Blocks-disk.Bfree) * disk.Bsize)
	if !errors.Is(err, syscall.EINVAL) {
		s.check(err)
	}
	return err == nil
}

func (s *site) resizeDisk(size int64) error {
	return syscall.Mount("", s.disk, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
}

func (r *run) edgeReload() fault {
	return fault{name: "reload the edge", sign: "new routes seen", strike: func() int {
		edition := r.dice.Int64()
		r.edge.reload(r.edgeConfig(edition), "reloaded")
		r.checkRoute(editionRoute(edition), true)
		return 1
	}}
}

func (r *run) checkRoute(route string, want bool) {
	if got := strings.Contains(string(r.edge.scrape()), route); got != want {
		r.t.Fatalf("the edge has the route %s: %v, want %v", route, got, want)
	}
}

// masterReload leaves it to the minions to see that every later pillar is of the new edition.
func (r *run) masterReload() fault {
	return fault{name: "reload the master", sign: "new pillar roots served", strike: func() int {
		for _, n := range r.nodes {
			n.reload(r.masterConfig(n, r.edition.Load()+1), "INFO reloaded")
		}
		r.edition.Add(1)
		return 1
	}}
}

// badEdition is in no good configuration, so whoever meets it has been served by a bad one.
const badEdition = -1

func (r *run) badEdgeReload() fault {
	return fault{name: "reload the edge badly", sign: "refusals", strike: func() int {
		r.reloadBadly(r.edge, r.edgeConfig(badEdition), "reload failed")
		r.checkRoute(editionRoute(badEdition), false)
		return 1
	}}
}

func (r *run) badMasterReload() fault {
	return fault{name: "reload the master badly", sign: "refusals", strike: func() int {
		r.reloadBadly(r.nodes[0].server, r.masterConfig(r.nodes[0], badEdition), "was not reloaded")
		return 1
	}}
}

// reloadBadly spoils a configuration in three ways. The last fails only when all else has been built, a port included.
func (r *run) reloadBadly(s *server, config, refusal string) {
	defer s.configure(lab.ReadFile(r.t, s.config))
	taken := fmt.Sprintf(`listen = ["127.0.0.1:4506", %q, `, r.front.Listen)
	for _, bad := range []string{config + "[[", "lisen = 1\n" + config, strings.Replace(config, "listen = [", taken, 1)} {
		s.reload(bad, refusal)
	}
}

// badPolicy would show every file to all, if it were taken. A master that starts meanwhile has no good one to fall back on.
func (r *run) badPolicy() fault {
	write := func(text string) {
		path := filepath.Join(r.dir, tenants[0], "policy.yaml")
		r.check(os.WriteFile(path+".new", []byte(text), 0o644))
		r.check(os.Rename(path+".new", path))
	}
	return fault{
		name: "spoil a policy", sign: "refusals",
		strike: func() int {
			mark := fmt.Sprint("spoilt", r.dice.Int64())
			logged := func() (times int) {
				for _, n := range r.nodes {
					times += strings.Count(n.Log(), mark)
				}
				return times
			}
			return r.bite(logged, func() {
				write("files: [{path: '**', allow: '*'}]\n" + mark + ": true")
			})
		},
		heal: func() { write(policy) },
	}
}
