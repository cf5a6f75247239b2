package proxyauth

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// ntlmChallenge is the shortest message of type 2: Unicode and NTLM, with no target.
var ntlmChallenge = base64.StdEncoding.EncodeToString([]byte("NTLMSSP\x00\x02\x00\x00\x00" + "\x00\x00\x00\x00\x30\x00\x00\x00" +
	"\x01\x02\x00\x00" + "12345678" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x30\x00\x00\x00"))

// A proxy takes any password in the schemes that it offers, unless it refuses all.
type proxy struct {
	offers  []string
	refuses bool
	seen    []string // the scheme of each request, or "-"
}

func (p *proxy) send(authorization string, sameConnection bool) error {
	scheme, _, _ := strings.Cut(authorization+"-", " ")
	p.seen = append(p.seen, scheme)
	challenge := &Challenge{Err: errors.New("407"), Headers: p.offers}
	switch {
	case !slices.Contains(p.offers, scheme):
	case scheme != "Basic" && !sameConnection:
		challenge.Headers = []string{scheme + " " + ntlmChallenge}
	case !p.refuses:
		return nil
	}
	return challenge
}

func TestTheSchemeFollowsTheChallenge(t *testing.T) {
	user := Config{User: `CORP\web01`, Password: "s3cret"}
	only := func(schemes ...Scheme) Config { c := user; c.Schemes = schemes; return c }
	keytab := user
	keytab.Keytab = filepath.Join(t.TempDir(), "absent")
	for name, c := range map[string]struct {
		config       Config
		offers, seen string
		refuses      bool
		advice       string
	}{
		"the best":              {config: user, offers: "Basic Negotiate NTLM", seen: "- NTLM NTLM"},
		"NTLM inside Negotiate": {config: user, offers: "Basic Negotiate", seen: "- Negotiate Negotiate"},
		"only Basic":            {config: user, offers: "Basic", seen: "- Basic"},
		"a wrong password":      {config: user, offers: "NTLM Negotiate Basic", refuses: true, seen: "- NTLM NTLM", advice: "refused the user name"},
		"NTLM is configured":    {config: only(NTLM), offers: "Basic", seen: "NTLM", advice: "wants Basic"},
		"both are configured":   {config: only(NTLM, Negotiate), offers: "Basic", seen: "-", advice: "wants Basic"},
		"a lost keytab":         {config: keytab, offers: "Negotiate Basic", seen: "-", advice: "must be able to read"},
		"no user":               {offers: "NTLM", seen: "-", advice: "set proxy_username"},
		"an unknown scheme":     {config: user, offers: "Digest", seen: "-", advice: "takes none of"},
	} {
		p := &proxy{offers: strings.Fields(c.offers), refuses: c.refuses}
		err := new(Login).Run(t.Context(), c.config, p.send)
		failed, _ := errors.AsType[*Error](err)
		if seen := strings.Join(p.seen, " "); seen != c.seen || (err == nil) != (c.advice == "") || err != nil && !strings.Contains(failed.Advice, c.advice) {
			t.Errorf("%s: sent %q, want %q; %#v", name, seen, c.seen, err)
		}
	}
}

func TestBasicIsNotUsedOnceNTLMHasWorked(t *testing.T) {
	var login Login
	config, p := Config{User: `CORP\web01`, Password: "s3cret"}, &proxy{offers: []string{"NTLM", "Basic"}}
	if err := login.Run(t.Context(), config, p.send); err != nil {
		t.Fatal(err)
	}
	p.offers = []string{"Basic"}
	if err := login.Run(t.Context(), config, p.send); err == nil || slices.Contains(p.seen, "Basic") {
		t.Errorf("sent %v, and got %v", p.seen, err)
	}
}

func TestDamagedKerberosFilesAreNamed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "damaged")
	for _, text := range []string{"", "\x05", "\x05\x04\x00", "\x05\x02\x00\x00\x00\x09\x00\x07s3cret", "\xff\xfeP\x00"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, config := range []Config{{Keytab: path, KRB5Conf: os.DevNull}, {CCache: path, KRB5Conf: os.DevNull}} {
			err := new(Login).Run(t.Context(), config, (&proxy{}).send)
			failed, ok := errors.AsType[*Error](err)
			if told := fmt.Sprint(err); !ok || !strings.Contains(told+failed.Advice, path) || strings.Contains(told, "s3cret") {
				t.Errorf("%q in %+v: %v", text, config, err)
			}
		}
	}
}

// Whatever a proxy answers, a login ends, and keeps to the configured schemes.
func FuzzChallenges(f *testing.F) {
	f.Add("Negotiate, NTLM", "NTLM "+ntlmChallenge)
	f.Add(`Basic realm="a, NTLM b"`, "")
	f.Add("ntlm", "NTLM "+ntlmChallenge[:40])
	f.Fuzz(func(t *testing.T, first, later string) {
		requests, header := 0, first
		err := new(Login).Run(t.Context(), Config{User: "web01", Password: "s3cret", Schemes: []Scheme{NTLM, Negotiate}}, func(authorization string, _ bool) error {
			if requests++; requests > 5 || strings.HasPrefix(authorization, "Basic") {
				t.Fatalf("request %d has %q", requests, authorization)
			}
			defer func() { header = later }()
			return &Challenge{Err: errors.New("407"), Headers: []string{header}}
		})
		if err == nil {
			t.Error("a refused login succeeded")
		}
	})
}
