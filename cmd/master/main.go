// Master serves stock Salt minions, for any number of tenants, and is also the operator's command line.
//
//	master demo
//	master init --config master.toml
//	master serve --config master.toml
//	master run --config master.toml '*' test.ping
//
// Linked under the name salt, salt-cp, salt-key or salt-run, it acts as that command. The manual starts at docs/master.md.
package main

import (
	"os"

	"strait/internal/cli"
	"strait/internal/daemon"
)

func main() { daemon.Main(cli.Root(os.Args[0])) }
