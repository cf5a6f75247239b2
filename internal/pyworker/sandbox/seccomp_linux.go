package sandbox

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// refusedCalls fail as if the kernel lacked them, which libraries expect and work around.
var refusedCalls = []uint32{
	// These reach what no namespace separates, or other processes.
	unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
	unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
	// These take memory that no process is seen to hold, or watches that the master's user has only so many of.
	unix.SYS_MEMFD_CREATE, unix.SYS_SHMGET, unix.SYS_MSGGET, unix.SYS_SEMGET, unix.SYS_MQ_OPEN, unix.SYS_INOTIFY_ADD_WATCH,
	// These give new capabilities, or open much of the kernel. A filter cannot read the flags of clone3.
	unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_CLONE3, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_IO_URING_SETUP, unix.SYS_USERFAULTFD,
}

// socketFamilies stay within a network namespace, as AF_VSOCK for one does not.
var socketFamilies = []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}

var architectures = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}

// systemCallFilter returns a program for seccomp(2).
func systemCallFilter() ([]byte, error) {
	architecture, known := architectures[runtime.GOARCH]
	if !known {
		return nil, fmt.Errorf("there is no sandbox for %s", runtime.GOARCH)
	}
	const x32 = 0x40000000 // marks the calls of another ABI
	var (
		// The fields of struct seccomp_data.
		loadCall         = bpf.LoadAbsolute{Off: 0, Size: 4}
		loadArchitecture = bpf.LoadAbsolute{Off: 4, Size: 4}
		loadFirstArg     = bpf.LoadAbsolute{Off: 16, Size: 4}
		allow            = bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}
	)
	fail := func(errno unix.Errno) bpf.Instruction {
		return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	when := func(test bpf.JumpTest, v uint32) bpf.Instruction { return bpf.JumpIf{Cond: test, Val: v, SkipFalse: 1} }

	program := []bpf.Instruction{
		loadArchitecture, when(bpf.JumpNotEqual, architecture), fail(unix.ENOSYS),
		loadCall, when(bpf.JumpGreaterOrEqual, x32), fail(unix.ENOSYS),
		when(bpf.JumpEqual, unix.SYS_FALLOCATE), fail(unix.EOPNOTSUPP), // it fills a disk faster than that is measured
	}
	for _, call := range refusedCalls {
		program = append(program, when(bpf.JumpEqual, call), fail(unix.ENOSYS))
	}
	program = append(program,
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_CLONE, SkipFalse: 4},
		loadFirstArg, when(bpf.JumpBitsSet, unix.CLONE_NEWUSER), fail(unix.EPERM), allow,
		when(bpf.JumpNotEqual, unix.SYS_SOCKET), allow, loadFirstArg,
	)
	for _, family := range socketFamilies {
		program = append(program, when(bpf.JumpEqual, family), allow)
	}
	raw, err := bpf.Assemble(append(program, fail(unix.EAFNOSUPPORT)))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}
