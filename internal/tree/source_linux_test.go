package tree

import (
	"errors"
	"os"
	"syscall"
	"testing"
)

// CVE-2025-22242.
func TestCVE202522242FIFOsNeverHang(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"f": "plain", "link": "-> pipe"})
	must(t, syscall.Mkfifo(dir+"/pipe", 0o644))
	s := watchDirs(t, dir, map[string][]string{"base": {"."}})
	expect(t, s, map[string]string{"base:pipe": "absent", "base:link": "absent"})
	if _, err := WatchFile(dir + "/pipe").Current(); err == nil {
		t.Error("a FIFO was taken for a file")
	}
	if _, err := watchDirs(t, dir, map[string][]string{"base": {"pipe"}}).Current(); err == nil {
		t.Error("a FIFO was taken for a root")
	}

	file, _ := current(t, s).Env("base").Lookup("f")
	must(t, os.Rename(dir+"/pipe", dir+"/f"))
	if _, err := file.Bytes(); !errors.Is(err, ErrChanged) {
		t.Errorf("a FIFO in the file's place gave %v", err)
	}
}
