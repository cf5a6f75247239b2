//go:build unix

package program

import (
	"slices"
	"strings"
	"testing"
)

func TestAProgramGetsNoneOfTheMastersSecrets(t *testing.T) {
	for _, name := range []string{"PGPASSWORD", "PGPASSFILE", "PGSSLPASSWORD", "STRAIT_TOKEN", "STRAIT_PASSWORD", "CREDENTIALS_DIRECTORY"} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("CMDB_URL", "kept")
	output, err := Command{Name: "env", Env: []string{"STRAIT_TENANT=acme"}, MaxOutput: 1 << 20}.Output(t.Context())
	lines := strings.Split(string(output), "\n")
	if err != nil || !slices.Contains(lines, "CMDB_URL=kept") || !slices.Contains(lines, "STRAIT_TENANT=acme") {
		t.Errorf("the program lacks its own variables: %v", err)
	}
	for _, line := range lines {
		if strings.HasSuffix(line, "=hunter2") {
			t.Errorf("the program gets %s", line)
		}
	}
}
