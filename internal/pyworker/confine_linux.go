package pyworker

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/program"
	"strait/internal/pyworker/sandbox"
	"strait/internal/value"
)

const (
	maxTasks     = 256 // processes and threads, in one sandbox
	maxOpenFiles = 1024
	measureEvery = 500 * time.Millisecond
)

// listFolders prints the folders that an interpreter needs.
const listFolders = `import sys; print(sys.prefix, sys.base_prefix, *sys.path, sep="\n")`

// confinedCommand returns the command that starts a worker in a sandbox.
func confinedCommand(ctx context.Context, w *worker, interpreter string, inherited []*os.File) (*exec.Cmd, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	list := program.Command{Name: interpreter, Args: []string{"-I", "-c", listFolders}, MaxOutput: 1 << 20, TooMuch: errNonsense}
	folders, err := list.Output(ctx)
	if err != nil {
		return nil, err
	}
	spec := sandbox.Spec{
		Programs: append(strings.Split(string(folders), "\n"), interpreter), Trees: w.pool.folders(), Private: w.pool.options.Private(),
		Own: w.workspace, Home: w.pool.home(), TempSize: int64(w.pool.config.PythonDisk), Dir: filepath.Join(w.workspace, "python"),
	}
	// Without -s, Python would run what the tenant has left in its home before confine.py has run.
	return spec.Command(inherited, slices.Concat([]string{interpreter, "-s"}, pythonArgs)...)
}

// sandboxSettings are for confine.py.
func sandboxSettings(c *Config) *value.Map {
	ports := []any{}
	for _, port := range c.Egress.Ports() {
		ports = append(ports, int(port))
	}
	return value.MapOf(
		"user", sandbox.User(), "routes", sandbox.Routes(c.Egress), "ports", ports,
		"memory", int64(c.PythonMemory), "disk", int64(c.PythonDisk), "tasks", maxTasks, "files", maxOpenFiles,
	)
}

// serveSandbox takes what confine.py sends, in its order, and serves each for the worker's life.
func (p *process) serveSandbox(w *worker) error {
	proc, err := p.receiveFile()
	if err != nil {
		return err
	}
	w.tasks.Go(func() {
		defer proc.Close()
		w.enforceLimits(fmt.Sprintf("/proc/self/fd/%d", proc.Fd()))
	})
	ports := w.pool.config.Egress.Ports()
	if len(ports) == 0 {
		return nil
	}
	network := &sandbox.Network{Egress: w.pool.config.Egress, Failed: func(address string, err error) {
		w.pool.parts().throttle.Warn("egress", "Python cannot connect", zap.String("to", address), zap.Error(err))
	}}
	names, err := receiveAs(p, net.FilePacketConn)
	if err != nil {
		return err
	}
	w.tasks.Go(func() { network.ServeNames(w.life, names) })
	for range ports {
		listener, err := receiveAs(p, net.FileListener)
		if err != nil {
			return err
		}
		w.tasks.Go(func() { network.Serve(w.life, listener.(*net.TCPListener)) })
	}
	return nil
}

// enforceLimits measures what the kernel's limits, which are for each process and file, leave open: the sums.
func (w *worker) enforceLimits(proc string) {
	limit := w.pool.config.PythonMemory
	ticker := time.NewTicker(measureEvery)
	defer ticker.Stop()
	for {
		select {
		case <-w.life.Done():
			return
		case <-ticker.C:
		}
		switch tasks, memory := sandbox.Usage(os.DirFS(proc), int64(limit)); {
		case memory > int64(limit):
			w.kill(failedf("it used more than python_memory, %v", limit))
		case tasks >= maxTasks:
			w.kill(failedf("it had %d processes and threads, which is the limit", maxTasks))
		}
		w.pool.enforceDisk()
	}
}

// enforceDisk ends all the workers and empties their folder if it is too full, or else none could run again.
func (p *Pool) enforceDisk() {
	disk, start := &p.parts().disk, time.Now()
	if !disk.TryLock() {
		return
	}
	defer disk.Unlock()
	if start.Before(disk.due) {
		return
	}
	home, err := os.OpenRoot(p.home())
	if err == nil {
		defer home.Close()
		if !sandbox.Exceeds(home, int64(p.config.PythonDisk)) {
			disk.due = start.Add(min(20*time.Since(start), 10*measureEvery)) // many files take long to measure
			return
		}
	}
	p.killAll(failedf("its folder held more than python_disk, %v, and has been emptied", p.config.PythonDisk))
	if err = os.Chmod(p.home(), 0o700); home != nil {
		err = sandbox.Empty(home)
	}
	p.options.Log.Warn("emptied the folder of a tenant's Python, which was over python_disk", zap.Error(err))
}
