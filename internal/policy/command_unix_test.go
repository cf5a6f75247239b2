//go:build unix

package policy

import (
	"strings"
	"testing"
	"time"

	"strait/internal/config"
	"strait/internal/value"
)

func TestTrustedCommand(t *testing.T) {
	for _, c := range []struct{ id, script, want string }{
		{"a; $(b)", `printf '{"roles": ["%s", "%s", "%s"], "os": "x"}' "$1" "$2" "$STRAIT_TENANT"`, `{"roles":["--json","a; $(b)","acme"]}`},
		{"a", `echo {}`, `{}`},
		{"-h", `echo {}`, "for an option"},
		{"a", `echo {}; echo no database >&2; exit 3`, `exit status 3: "no database"`},
		{"a", `true`, "must print a JSON object"},
		{"a", `echo null`, "must print a JSON object"},
		{"a", `yes`, "more than 1048576 bytes"},
		{"slow", `sleep 600 & wait`, "no answer within 50ms"},
	} {
		cfg := Config{HostConfig: HostConfig{TrustedCommand: Command{"cmdb", "--json"}, TrustedCommandTimeout: config.Duration(time.Minute)}}
		if c.id == "slow" {
			cfg.TrustedCommandTimeout = config.Duration(50 * time.Millisecond)
		}
		s, _ := open(t, cfg, map[string]string{"cmdb": "#!/bin/sh\n" + c.script})
		grant, err := s.RunCommand(t.Context(), c.id)
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && string(value.JSON(grant.Grains)) != c.want {
			t.Errorf("%s: %v, %v; want %s", c.script, grant.Grains, err, c.want)
		}
	}
}
