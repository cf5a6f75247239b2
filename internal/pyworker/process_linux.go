package pyworker

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"strait/internal/program"
)

// A process is a worker as the system sees it.
type process struct {
	calls   *net.UnixConn
	sockets *net.UnixConn
}

// pythonArgs have Python write no bytecode, which would litter the tenant's trees.
var pythonArgs = []string{"-B", "-m", "strait_worker"}

// startProcess starts Python, which lasts as long as w.life does.
func startProcess(ctx context.Context, w *worker, interpreter string) (*process, error) {
	calls, theirCalls, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer theirCalls.Close()
	context.AfterFunc(w.life, func() { calls.Close() })
	sockets, theirSockets, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirSockets.Close()
	context.AfterFunc(w.life, func() { sockets.Close() })

	cmd := exec.Command(interpreter, pythonArgs...)
	cmd.Dir, cmd.Env = filepath.Join(w.workspace, "python"), program.Environ(cmd)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCalls, theirSockets}, &syscall.SysProcAttr{}
	if w.pool.config.Mode == Sandbox {
		if cmd, err = confinedCommand(ctx, w, interpreter, cmd.ExtraFiles); err != nil {
			return nil, err
		}
	}
	for _, file := range cmd.ExtraFiles {
		defer file.Close()
	}
	return &process{calls, sockets}, run(w, cmd)
}

func run(w *worker, cmd *exec.Cmd) error {
	printed, printer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer printer.Close()
	cmd.Stdout, cmd.Stderr = printer, printer
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Pdeathsig = true, syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		printed.Close()
		return err
	}
	w.tasks.Go(func() {
		defer printed.Close()
		w.readOutput(printed)
	})
	w.tasks.Go(func() {
		supervise(w, cmd)
		_ = printed.SetReadDeadline(time.Now().Add(time.Second)) // for a daemon that keeps the pipe open
	})
	return nil
}

// supervise kills the process group when the worker's life ends, and ends that life when the process exits.
func supervise(w *worker, cmd *exec.Cmd) {
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// WNOWAIT keeps the group's id from being used again before it is killed.
		for unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
			continue
		}
	}()
	select {
	case <-exited:
	case <-w.life.Done():
	}
	_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // it may have no member left
	<-exited
	_ = cmd.Wait() // ProcessState says the same
	w.kill(failedf("it ended with %v", cmd.ProcessState))
}

// socketPair returns an end for the master, and one for the worker.
func socketPair(kind int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "master"), os.NewFile(uintptr(fds[1]), "worker")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// receiveFile returns the next descriptor that the worker has sent. That is only before the tenant's code runs.
func (p *process) receiveFile() (*os.File, error) {
	control := make([]byte, unix.CmsgLen(4)) // room for one, so that the kernel closes any others
	_, size, _, _, err := p.sockets.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	if size == len(control) {
		header, data, _, _ := unix.ParseOneSocketControlMessage(control) // without a header, the next step fails
		if fds, _ := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data}); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "socket"), nil
		}
	}
	return nil, errors.New("a message has no socket")
}

// receiveAs is receiveFile for a socket.
func receiveAs[T any](p *process, convert func(*os.File) (T, error)) (socket T, err error) {
	file, err := p.receiveFile()
	if err != nil {
		return socket, err
	}
	defer file.Close()
	return convert(file)
}

// accept waits until the worker asks for a socket, and gives it one. A socket that the worker had made could be set to
// block, and would then hold one of the master's threads.
func (p *process) accept() (net.Conn, error) {
	if _, err := p.sockets.Read(make([]byte, 1)); err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if _, _, err := p.sockets.WriteMsgUnix([]byte{0}, unix.UnixRights(int(theirs.Fd())), nil); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}
