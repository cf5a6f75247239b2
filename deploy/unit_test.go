package deploy

import (
	"strings"
	"testing"

	"strait/internal/lab"
)

// These keep bubblewrap from starting, which only a booted systemd would show.
func TestTheMastersUnitAllowsTheSandbox(t *testing.T) {
	unit := lab.ReadFile(t, "systemd/strait-master.service")
	for _, setting := range []string{"RestrictNamespaces=yes", "RestrictSUIDSGID", "ProtectHostname", "ProtectKernelLogs", "ProtectKernelTunables", "ProcSubset"} {
		if strings.Contains(unit, "\n"+setting) {
			t.Errorf("the unit has %s", setting)
		}
	}
}
