package installer

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
)

const program = "linux-amd64/strait-minion"

func newInstaller(t *testing.T, files map[string]string) (*Installer, string) {
	dir := lab.WriteTree(t, t.TempDir(), files)
	return New(func() string { return dir }), dir
}

func get(in *Installer, path, from string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
	r.RemoteAddr = from + ":1"
	in.ServeHTTP(w, r)
	return w
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestTheLinePinsTheScriptAndTheScriptEachProgram(t *testing.T) {
	in, dir := newInstaller(t, nil)
	recipe, _ := NewRecipe(client.JoinChoices{})
	for _, text := range []string{"first", strings.Repeat("x", chunkSize+1)} {
		lab.WriteTree(t, dir, map[string]string{program: text})
		line, installs := in.Command("https://salt.test", "TOKEN", recipe)
		script := get(in, scriptPath, "192.0.2.1").Body.String()
		if !installs || !strings.Contains(line, hashOf(script)) || !strings.Contains(script, "linux-amd64) hash="+hashOf(text)) {
			t.Errorf("the line is %s\nand the script:\n%s", line, script)
		}
		if served := get(in, Prefix+program, "192.0.2.1").Body.String(); served != text {
			t.Errorf("served %d bytes, want %d", len(served), len(text))
		}
	}
}

func TestWithNothingToDownloadTheLineOnlyJoins(t *testing.T) {
	full, _ := newInstaller(t, map[string]string{program: "x"})
	empty, _ := newInstaller(t, nil)
	recipe, _ := NewRecipe(client.JoinChoices{Agent: true, Proxy: "socks5://proxy.test"})
	for base, in := range map[string]*Installer{"": full, "https://salt.test": empty} {
		if line, installs := in.Command(base, "TOKEN", recipe); installs || line != "minion join TOKEN --start --proxy=socks5h://proxy.test:1080" {
			t.Errorf("%q: %v, %s", base, installs, line)
		}
	}
}

func TestOnlyProgramsAreServed(t *testing.T) {
	in, _ := newInstaller(t, map[string]string{program: "x", "linux-amd64/strait-master": "x", "linux-arm64/strait-minion/inside": "x"})
	for _, name := range []string{"", "linux-amd64", "linux-amd64/strait-master", "linux-arm64/strait-minion", "darwin-arm64/strait-minion", "x/../" + program} {
		if got := get(in, Prefix+name, "192.0.2.1").Code; got != http.StatusNotFound {
			t.Errorf("%q gives %d", name, got)
		}
	}
}

func TestDownloadsAreBounded(t *testing.T) {
	in, _ := newInstaller(t, map[string]string{program: "x"})
	want := func(from string, status int) {
		t.Helper()
		if got := get(in, Prefix+program, from).Code; got != status {
			t.Errorf("%s gets %d, want %d", from, got, status)
		}
	}
	for range maxSourceDownloads {
		in.admit("2001:db8::/64")
	}
	want("[2001:db8::7]", http.StatusTooManyRequests)
	want("[2001:db8:1::7]", http.StatusOK)
	for i := range maxDownloads - maxSourceDownloads {
		in.admit(fmt.Sprint(i))
	}
	want("192.0.2.1", http.StatusTooManyRequests)
	in.release("0")
	want("192.0.2.1", http.StatusOK)
}

func TestChoicesThatCannotWork(t *testing.T) {
	for want, c := range map[string]client.JoinChoices{
		"needs the proxy too":    {ProxyAuth: "ntlm"},
		"must be one line":       {Proxy: "proxy.test", ProxyKeytab: "a\nb"},
		"at most 1024 bytes":     {Proxy: strings.Repeat("a", maxChoice+1)},
		"percent-encoded":        {Proxy: "http://me:s3cr/t@proxy.test"},
		"is not negotiate":       {Proxy: "me:s3cr@proxy.test", ProxyAuth: "digest"},
		"nothing to log in with": {Proxy: "proxy.test", ProxyAuth: "ntlm"},
		"used only by negotiate": {Proxy: "me:s3cr@proxy.test", ProxyAuth: "basic", ProxyKeytab: "k"},
	} {
		if _, err := NewRecipe(c); !strings.Contains(fmt.Sprint(err), want) || strings.Contains(err.Error(), "s3cr") {
			t.Errorf("%+v: %v, want %q", c, err, want)
		}
	}
}

func TestAShellReadsQuotedWordsBack(t *testing.T) {
	words := []string{"", "plain", "a b", "it's", "$(echo x)", "`echo x`", `a\b"c`, "*", "~", "!!", "a;b&c|d>e", "{a,b}", "#x", "é"}
	out := lab.Output(t, exec.Command("sh", "-c", `printf '%s\n' `+quote(words...)))
	if got := strings.Split(strings.TrimSuffix(out, "\n"), "\n"); !slices.Equal(got, words) {
		t.Errorf("got %q, want %q", got, words)
	}
}
