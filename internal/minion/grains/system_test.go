package grains

import (
	"fmt"
	"testing"

	"strait/internal/value"
)

func TestOSRelease(t *testing.T) {
	for text, want := range map[string]string{
		"NAME=\"Debian GNU/Linux\"\nID=debian\nVERSION_ID=\"12\"\n":            "Debian Debian Debian-12 [12]",
		"NAME=\"Ubuntu\"\r\nID=ubuntu\r\nVERSION_ID=\"24.04\"\r\n":             "Ubuntu Debian Ubuntu-24.04 [24 4]",
		"NAME='Rocky Linux'\nID=rocky\nVERSION_ID=9.4\n":                       "Rocky RedHat Rocky Linux-9 [9 4]",
		"NAME=Novel\nID=novel\nID_LIKE=\"other rhel fedora\"\nVERSION_ID=1a\n": "Novel RedHat Novel-1a [1a]",
		"": "Linux Linux <nil> <nil>",
	} {
		g := &value.Map{}
		linux(g, text)
		if got := fmt.Sprintf("%v %v %v %v", g.Get("os"), g.Get("os_family"), g.Get("osfinger"), g.Get("osrelease_info")); got != want {
			t.Errorf("%q gave %s", text, got)
		}
	}
}
