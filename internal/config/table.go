package config

import (
	"fmt"
	"net"
)

// A TableErrorf returns an error that names the file and the line of a key in some table.
type TableErrorf func(key, format string, a ...any) error

// CheckAddress refuses what is not a TCP address with a port.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as \":4506\" or \"192.0.2.1:443\"", address)
	}
	return nil
}
