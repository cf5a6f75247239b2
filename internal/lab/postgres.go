package lab

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

// PostgresPassword is in the URL of every database, so that a test can look for it where it must not be.
const PostgresPassword = "tr0ub4dor-and-3"

// A Postgres is Debian's PostgreSQL on loopback, with data of its own.
type Postgres struct {
	*Process
	Addr string

	t         T
	bin, dir  string
	as        []string // runs a program as the owner of the data
	settings  []string
	databases atomic.Int64
}

// StartPostgres makes a server and starts it. Each setting is "name=value".
func StartPostgres(t T, settings ...string) *Postgres {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres") // the pattern is well formed
	if len(found) == 0 {
		t.Fatalf("postgres is not installed; run scripts/e2e, or: apt-get install postgresql")
	}
	p := &Postgres{Addr: FreeAddr(t), t: t, bin: filepath.Dir(found[len(found)-1]), dir: Dir(t), settings: settings}
	WriteTree(t, p.dir, map[string]string{"password": PostgresPassword})
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		owner, err := user.Lookup("postgres")
		check(t, err)
		uid, err := strconv.Atoi(owner.Uid)
		check(t, err)
		check(t, os.Chown(p.dir, uid, -1))
		p.as = []string{Program(t, "setpriv", "util-linux"), "--reuid", owner.Uid, "--regid", owner.Gid, "--clear-groups", "--pdeathsig", "QUIT"}
	}
	Output(t, p.command("initdb", "-D", "data", "--username=strait", "--pwfile=password", "--auth=scram-sha-256",
		"--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en", "--no-sync"))
	p.Start()
	return p
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	line := append(append(slices.Clip(p.as), filepath.Join(p.bin, program)), args...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir = p.dir
	return cmd
}

// Start starts the server again after Stop or Crash, and waits until it is ready.
func (p *Postgres) Start() {
	p.t.Helper()
	host, port, _ := strings.Cut(p.Addr, ":")
	args := []string{"-D", "data", "-h", host, "-p", port, "-k", ""}
	for _, setting := range p.settings {
		args = append(args, "-c", setting)
	}
	p.Process = Start(p.t, p.command("postgres", args...))
	p.t.Cleanup(p.Crash) // its children have groups of their own, and a kill would leave its shared memory behind
	p.WaitFor("ready to accept connections")
}

// Stop shuts the server down cleanly, without waiting for its clients.
func (p *Postgres) Stop() { p.end(syscall.SIGINT) }

// Crash ends the server with no checkpoint, so that its next start must recover from the log.
func (p *Postgres) Crash() { p.end(syscall.SIGQUIT) }

func (p *Postgres) end(how syscall.Signal) {
	_ = p.cmd.Process.Signal(how) // it may have ended already
	p.Wait()
}

// NewDatabase makes an empty database, and returns its URL.
func (p *Postgres) NewDatabase(t T) string {
	t.Helper()
	name := fmt.Sprintf("db%d", p.databases.Add(1))
	p.Query(t, p.url("postgres"), "CREATE DATABASE "+name)
	return p.url(name)
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://strait:%s@%s/%s?sslmode=disable", PostgresPassword, p.Addr, database)
}

// Query runs SQL in the database at a URL, and returns its rows as lines, with | between columns.
func (p *Postgres) Query(t T, url, sql string) string {
	t.Helper()
	return strings.TrimSpace(Output(t, exec.Command(filepath.Join(p.bin, "psql"), "-XAtc", sql, url)))
}
