package deploy

import "embed"

// MinionUnits holds systemd/strait-relay.service and systemd/strait-minion.service, for machines without the package.
//
//go:embed systemd/strait-relay.service systemd/strait-minion.service
var MinionUnits embed.FS
