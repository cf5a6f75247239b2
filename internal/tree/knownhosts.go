package tree

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"

	"strait/internal/textfile"
)

// readKnownHosts returns the check of host keys by the file at path or, if path is empty, by the user's and the system's.
func readKnownHosts(path, host string) (check gitssh.HostKeyCallbackHelper, err error) {
	var files []string
	if path != "" {
		// The library reads only files, so it is given a decoded copy.
		decoded, err := decodedCopy(path)
		if err != nil {
			return check, err
		}
		defer os.Remove(decoded)
		files = []string{decoded}
	}
	known, err := gitssh.NewKnownHostsDb(files...)
	if err != nil {
		return check, fmt.Errorf("%s: %w", cmp.Or(path, "the user's and the system's"), err)
	}
	return gitssh.HostKeyCallbackHelper{HostKeyCallback: known.HostKeyCallback(), HostKeyAlgorithms: known.HostKeyAlgorithms(host)}, nil
}

// decodedCopy returns a temporary file with the text of another, in UTF-8.
func decodedCopy(path string) (string, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "known_hosts-")
	if err != nil {
		return "", err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}
