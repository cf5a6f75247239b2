package fileserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func refused(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("got %v, want a refusal about %s", err, why)
	}
}

func TestPush(t *testing.T) {
	path := []string{"var", "log", "app..d", "a b.log"}
	refused(t, start(t, "", nil).Receive("web01", path, 0, nil), "file_recv")

	x := start(t, "file_recv = true\nfile_recv_max_size = 1", nil)
	content := func() string {
		data, err := os.ReadFile(filepath.Join(x.dir, "data/minions/web01/files", filepath.Join(path...)))
		must(t, err)
		return string(data)
	}
	for _, offset := range []int64{0, 3, 3} { // the last is a repeat
		must(t, x.Receive("web01", path, offset, []byte("abcdef")[offset:offset+3]))
	}
	equal(t, content(), "abcdef")
	must(t, x.Receive("web01", path, 0, []byte("new")))
	equal(t, content(), "new")
	refused(t, x.Receive("web01", path, 4, []byte("x")), "gap")
	refused(t, x.Receive("web01", path, 3, make([]byte, 1<<20)), "file_recv_max_size")
	refused(t, x.Receive("web01", path, 1<<63-1, []byte("x")), "file_recv_max_size")
	refused(t, x.Receive("web01", path[:2], 0, nil), "other than a file")
}

// CVE-2024-38824.
func TestCVE202438824PushStaysInItsFolder(t *testing.T) {
	x := start(t, "file_recv = true", map[string]string{"data/minions/web01/files/link": "-> ../../web02", "data/minions/web02/": ""})
	for _, path := range [][]string{{}, {""}, {"."}, {"..", "f"}, {"a", "..", "..", "f"}, {"../f"}, {"a/b"}, {x.dir + "/f"}, {"", "f"}, {"f\x00"}, {"link", "f"}, {"link"}} {
		if x.Receive("web01", path, 0, []byte("x")) == nil {
			t.Errorf("%q was taken", path)
		}
	}
	if entries, err := os.ReadDir(x.dir + "/data/minions/web02"); len(entries) != 0 || err != nil {
		t.Error(entries, err)
	}
}

// CVE-2017-12791, CVE-2017-14695, CVE-2024-22231 and CVE-2025-22238 each made a
// path of a name that a peer chose.
func TestCVE202522238AnIDIsNoPath(t *testing.T) {
	x := start(t, "file_recv = true", nil)
	must(t, x.Receive("web01", []string{"f"}, 0, nil))
	for _, id := range []string{"", ".", "..", "../web01", "web01/files", "web01/", x.dir} {
		refused(t, x.Receive(id, []string{"f"}, 0, nil), "cannot name a folder")
		must(t, x.Forget(id))
	}
	_, err := os.Stat(x.PushDir("web01") + "/f")
	must(t, err)
}

func TestCVE20169639PushedFilesGoWithTheKey(t *testing.T) {
	x := start(t, "file_recv = true", nil)
	must(t, x.Receive("web01", []string{"f"}, 0, nil))
	must(t, x.Forget("web01"))
	if _, err := os.Stat(x.PushDir("web01")); err == nil {
		t.Error("the files are still there")
	}
}

func TestPushQuotas(t *testing.T) {
	x := start(t, "file_recv = true\nfile_recv_quota = '20KiB'\nfile_recv_total_quota = '32KiB'", map[string]string{
		"data/minions/a/files/old": strings.Repeat("x", 4<<10),
	})
	for range 3 { // a file that replaces itself takes no more room
		must(t, x.Receive("a", []string{"f"}, 0, make([]byte, 8<<10)))
	}
	refused(t, x.Receive("a", []string{"f"}, 8<<10, []byte("x")), "file_recv_quota")
	for i := range 3 {
		must(t, x.Receive("b", []string{fmt.Sprint(i)}, 0, nil))
	}
	refused(t, x.Receive("c", []string{"empty"}, 0, nil), "file_recv_total_quota")

	must(t, os.Remove(x.PushDir("a")+"/old"))
	x.inbox.counted = time.Time{}
	must(t, x.Receive("c", []string{"empty"}, 0, nil))
}
