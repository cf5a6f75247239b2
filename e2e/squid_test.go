//go:build e2e

package e2e

// squidBasics has Squid ask no name server beyond loopback, keep nothing, and stop at once.
const squidBasics = `dns_nameservers 127.0.0.1
visible_hostname proxy.test
cache deny all
cache_log /dev/null
pid_filename none
pinger_enable off
shutdown_lifetime 0 seconds
`
