package tree

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"

	"strait/internal/textfile"
)

// readKnownHosts returns the check of host keys by known_hosts or, if that is empty, by the user's and the system's.
func (e *endpoint) readKnownHosts() (check gitssh.HostKeyCallbackHelper, err error) {
	if e.reach != nil {
		if check, err = parseKnownHosts([]byte(e.knownHosts), e.sshAddress()); err != nil { // which names the host's file
			return check, errors.New("known_hosts cannot be read; it must be the lines that ssh-keyscan prints")
		}
		return check, nil
	}
	var text []byte
	if e.knownHosts == "" {
		check, err = loadKnownHosts(e.sshAddress())
	} else if text, err = textfile.Read(e.knownHosts); err == nil {
		check, err = parseKnownHosts(text, e.sshAddress())
	}
	if err != nil {
		return check, fmt.Errorf("known_hosts must be a file that holds the server's key: %s: %w", cmp.Or(e.knownHosts, "the user's and the system's"), err)
	}
	return check, nil
}

func loadKnownHosts(host string, files ...string) (gitssh.HostKeyCallbackHelper, error) {
	known, err := gitssh.NewKnownHostsDb(files...)
	if err != nil {
		return gitssh.HostKeyCallbackHelper{}, err
	}
	return gitssh.HostKeyCallbackHelper{HostKeyCallback: known.HostKeyCallback(), HostKeyAlgorithms: known.HostKeyAlgorithms(host)}, nil
}

// parseKnownHosts goes through a temporary file, since the library reads only files.
func parseKnownHosts(text []byte, host string) (check gitssh.HostKeyCallbackHelper, err error) {
	file, err := os.CreateTemp("", "known_hosts-")
	if err != nil {
		return check, err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return check, err
	}
	return loadKnownHosts(host, file.Name())
}
