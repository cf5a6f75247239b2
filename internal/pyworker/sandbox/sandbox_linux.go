// Package sandbox confines a program with bubblewrap, measures what it uses, and relays the connections that it may make.
//
// The program must finish the work, as confine.py does: it starts with the capabilities to set up its network, and
// under a master that is root also to become [Nobody].
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Nobody is the user and group that a master that is root has its sandboxes run as. Root itself, even with no
// capabilities, owns the host's devices and is exempt from the limit on processes.
const Nobody = 65534

// A Spec says what a sandbox holds. Everything is at the path that it has outside.
type Spec struct {
	Programs []string // folders of installed software; what is private in them is hidden
	Trees    []string // the tenant's folders, of which none may hold anything private
	Private  []string
	Own      string // a folder that the master has made for it to read
	Home     string // the one folder that it can write and that persists
	TempSize int64  // of /tmp, and of /dev/shm
	Dir      string // the working folder
}

// system is what programs need of the host. The rest of /etc may hold secrets.
var system = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/mime.types", "/etc/protocols", "/etc/services",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/openssl.cnf", "/etc/crypto-policies", "/var/lib/ca-certificates",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem", "/etc/pki/tls/openssl.cnf",
}

// User returns the id that the program must change to, or 0 if it keeps the one that it starts with.
func User() int {
	if os.Geteuid() == 0 {
		return Nobody
	}
	return 0
}

// Command returns the command that runs argv in a sandbox. The program inherits the files from descriptor 3 on. The
// caller closes all of the command's ExtraFiles, and ends the sandbox by killing the command's process group.
func (s Spec) Command(inherited []*os.File, argv ...string) (*exec.Cmd, error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, errors.New("the sandbox needs bubblewrap 0.8 or later, and bwrap is not on PATH")
	}
	mounts, err := s.mounts()
	if err != nil {
		return nil, err
	}
	filter, err := systemCallFilter()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(bwrap,
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try", "--die-with-parent",
		"--cap-drop", "ALL", "--cap-add", "CAP_NET_ADMIN", "--cap-add", "CAP_NET_BIND_SERVICE",
	)
	cmd.Env = []string{"HOME=" + s.Home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"}
	cmd.SysProcAttr, cmd.ExtraFiles = &syscall.SysProcAttr{}, slices.Clone(inherited)
	if err := s.chooseUser(cmd); err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, mounts...)

	errs := []error{passData(cmd, filter, "--seccomp")}
	for path, text := range s.etc() {
		errs = append(errs, passData(cmd, []byte(text), "--file", path))
	}
	if err := errors.Join(errs...); err != nil {
		for _, file := range cmd.ExtraFiles[len(inherited):] {
			file.Close()
		}
		return nil, err
	}
	cmd.Args = slices.Concat(cmd.Args, []string{"--remount-ro", "/dev", "--remount-ro", "/", "--chdir", s.Dir, "--"}, argv)
	return cmd, nil
}

// chooseUser gives the sandbox its user namespace.
func (s Spec) chooseUser(cmd *exec.Cmd) error {
	if User() == 0 {
		// Under any other id, bubblewrap would nest a second user namespace, which has no say over the network.
		cmd.Args = append(cmd.Args, "--unshare-user", "--uid", "0", "--gid", "0")
		return nil
	}
	// Bubblewrap maps only one id. Nobody must still read the tenant's trees, whoever owns them.
	ids := []syscall.SysProcIDMap{{Size: Nobody + 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true}
	for _, capability := range []string{"CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP", "CAP_DAC_READ_SEARCH"} {
		cmd.Args = append(cmd.Args, "--cap-add", capability)
	}
	return os.Chown(s.Home, Nobody, Nobody)
}

// passData adds an option whose first argument is a descriptor from which bubblewrap reads data.
func passData(cmd *exec.Cmd, data []byte, option string, rest ...string) error {
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	cmd.Args = slices.Concat(cmd.Args, []string{option, strconv.Itoa(3 + len(cmd.ExtraFiles))}, rest)
	cmd.ExtraFiles = append(cmd.ExtraFiles, r)
	_, err = w.Write(data) // it is less than a pipe holds
	return err
}

func (s Spec) etc() map[string]string {
	host, _ := os.Hostname() // without one, only localhost is listed
	return map[string]string{
		"/etc/passwd":        fmt.Sprintf("salt:x:%d:%[1]d::%s:/bin/sh\n", User(), s.Home),
		"/etc/group":         fmt.Sprintf("salt:x:%d:\n", User()),
		"/etc/hosts":         "127.0.0.1 localhost\n127.0.1.1 " + host + "\n",
		"/etc/resolv.conf":   "nameserver 127.0.0.1\n",
		"/etc/nsswitch.conf": "hosts: files dns\n",
	}
}

// A mount shows the folder or file at real, which has no link in it, at path.
type mount struct{ path, real string }

// mounts returns bubblewrap's options for the file system.
func (s Spec) mounts() ([]string, error) {
	size := strconv.FormatInt(s.TempSize, 10)
	args := []string{"--proc", "/proc", "--dev", "/dev"}
	for _, dir := range []string{"/tmp", "/dev/shm"} {
		args = append(args, "--perms", "1777", "--size", size, "--tmpfs", dir)
	}
	private, trees := resolve(s.Private), resolve(outermost(s.Trees))
	var hidden []string
	for _, m := range resolve(outermost(slices.Concat(system, s.Programs))) {
		args = append(args, "--ro-bind", m.real, m.path)
		hidden = append(hidden, m.folders(private)...)
	}
	hidden = outermost(hidden)
	for _, dir := range hidden {
		args = append(args, "--tmpfs", dir)
	}
	for _, m := range trees {
		if held := m.holding(private); len(held) > 0 {
			return nil, fmt.Errorf("the tenant's folder %s holds %s, which a sandbox must not read", m.path, held[0].path)
		}
		args = append(args, "--ro-bind", m.real, m.path)
		if m.real != m.path { // the master names files by their real paths
			args = append(args, "--ro-bind", m.real, m.real)
		}
	}
	args = append(args, "--ro-bind", s.Own, s.Own, "--bind", s.Home, s.Home)
	for _, dir := range hidden {
		if !slices.ContainsFunc(trees, func(m mount) bool { return within(dir, m.path) }) {
			args = append(args, "--remount-ro", dir)
		}
	}
	return args, nil
}

func (m mount) holding(others []mount) []mount {
	return slices.DeleteFunc(slices.Clone(others), func(other mount) bool { return !within(other.real, m.real) })
}

// folders returns the folders that must be hidden in m. A file's whole folder is, since an editor replaces a file, and
// with it whatever is mounted on it.
func (m mount) folders(private []mount) (dirs []string) {
	for _, held := range m.holding(private) {
		path := filepath.Join(m.path, strings.TrimPrefix(held.real, m.real))
		if info, err := os.Stat(held.real); err != nil || !info.IsDir() {
			path = filepath.Dir(path)
		}
		dirs = append(dirs, path)
	}
	return dirs
}

// resolve leaves out the paths that do not exist.
func resolve(paths []string) (mounts []mount) {
	for _, path := range paths {
		absolute, _ := filepath.Abs(path) // if it fails, so does the next step
		if resolved, err := filepath.EvalSymlinks(absolute); err == nil && path != "" {
			mounts = append(mounts, mount{path, resolved})
		}
	}
	return mounts
}

// outermost leaves out the paths that are within another. Such a path may be a link that a tenant has made, which must
// be followed inside the sandbox and never outside.
func outermost(paths []string) (outer []string) {
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if filepath.IsAbs(path) && !slices.ContainsFunc(outer, func(dir string) bool { return within(path, dir) }) {
			outer = append(outer, filepath.Clean(path))
		}
	}
	return outer
}

func within(path, dir string) bool {
	way, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(way)
}
