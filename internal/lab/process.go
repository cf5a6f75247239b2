package lab

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// shownLog is how much of the end of each log a failed test shows.
const shownLog = 8 << 10

// A Process is a running program, in a process group of its own with whatever it starts.
type Process struct {
	t      T
	cmd    *exec.Cmd
	log    string        // a file, not a pipe, so that it can outlive the first process
	exited chan struct{} // closed when the first process has ended
	gone   chan struct{} // closed when the whole group has
}

// Start starts cmd. Its stdout and stderr, unless they are set, go to a log that is shown if the test fails. The group
// is killed when the test ends.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, log: filepath.Join(Dir(t), "log"), exited: make(chan struct{}), gone: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(t, err)
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	cmd.WaitDelay = time.Second // for pipes that a child's child holds open
	ownGroup(cmd)
	check(t, cmd.Start())

	ctx, cancel := context.WithCancel(context.Background())
	go p.watch(ctx)
	t.Cleanup(func() {
		p.Kill()
		cancel()
		<-p.gone
		if text := p.Log(); t.Failed() && text != "" {
			t.Logf("the log of %s ends:\n%s", p, text[max(0, len(text)-shownLog):])
		}
	})
	return p
}

// watch notes when the group is empty, since its number may then be given to a stranger.
func (p *Process) watch(ctx context.Context) {
	defer close(p.gone)
	_ = p.cmd.Wait() // the outcome is in ProcessState
	close(p.exited)
	for ctx.Err() == nil && signalGroup(p.cmd.Process, 0) == nil {
		time.Sleep(20 * time.Millisecond)
	}
}

func (p *Process) String() string {
	line := strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " ")
	return strconv.Quote(line[:min(len(line), 200)])
}

// Pid returns the id of the first process, which is also the group's.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Log returns all that has been logged so far.
func (p *Process) Log() string { return ReadFile(p.t, p.log) }

// WaitFor waits until the log holds text.
func (p *Process) WaitFor(text string) {
	p.t.Helper()
	p.WaitForCount(text, 1)
}

// WaitForCount waits until the log holds text at least n times.
func (p *Process) WaitForCount(text string, n int) {
	p.t.Helper()
	p.Until("log "+strconv.Quote(text), func() bool { return strings.Count(p.Log(), text) >= n })
}

// WaitListening waits until addr takes TCP connections.
func (p *Process) WaitListening(addr string) {
	p.t.Helper()
	p.Until("listen on "+addr, func() bool {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		return err == nil && conn.Close() == nil
	})
}

// Until is [Eventually], but fails at once if the program ends. what completes "waiting for the program to".
func (p *Process) Until(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, p.String()+" to "+what, func() bool {
		p.t.Helper()
		ended, ok := closed(p.gone), done() // in this order, or its last words could be missed
		if ended && !ok {
			p.t.Fatalf("%s did not %s, and ended with %v", p, what, p.cmd.ProcessState)
		}
		return ok
	})
}

// Signal sends sig to the first process alone.
func (p *Process) Signal(sig os.Signal) {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(sig))
}

// SignalAll sends sig to the whole group.
func (p *Process) SignalAll(sig syscall.Signal) {
	p.t.Helper()
	check(p.t, signalGroup(p.cmd.Process, sig))
}

// Exited reports whether the first process has ended.
func (p *Process) Exited() bool { return closed(p.exited) }

// Wait waits for the first process to end, and returns its exit status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%s is still running after %v", p, Timeout)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop asks the first process to end with SIGTERM, returns its exit status, and kills whatever it left behind.
func (p *Process) Stop() int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	defer p.Kill()
	return p.Wait()
}

// Kill ends the whole group without warning.
func (p *Process) Kill() {
	if !closed(p.gone) {
		_ = signalGroup(p.cmd.Process, syscall.SIGKILL) // it may have ended just now
	}
	<-p.exited
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A Result is what a program printed, and its exit status.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs cmd to its end.
func Run(t T, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p := Start(t, cmd)
	code := p.Wait()
	return Result{stdout.String(), stderr.String(), code}
}

// Output runs cmd, which must succeed, and returns its stdout.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	result := Run(t, cmd)
	if result.Code != 0 {
		t.Fatalf("%.300s: exit status %d\n%s%s", cmd, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
