package installer

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/minion/dial"
	"strait/internal/minion/proxyauth"
	"strait/internal/refusal"
)

// maxChoice bounds each text that goes into a line.
const maxChoice = 1024

// A Recipe is choices that have been checked.
type Recipe struct {
	flags  []string // for join
	proxy  string
	logins []string // curl's ways to log in to the proxy, in the order to try them
	keytab string
}

// NewRecipe refuses choices that no line could carry out. Its errors never quote the proxy's URL.
func NewRecipe(c client.JoinChoices) (Recipe, error) {
	r := Recipe{flags: []string{"--relay", "--start"}, keytab: c.ProxyKeytab}
	if c.Agent {
		r.flags = r.flags[1:]
	}
	for _, text := range []string{c.Proxy, c.ProxyKeytab} {
		if len(text) > maxChoice || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
			return r, refusal.Invalidf("a proxy or a keytab's path must be one line of at most %d bytes", maxChoice)
		}
	}
	if c.Proxy == "" {
		if c.ProxyAuth != "" || c.ProxyKeytab != "" {
			return r, refusal.Invalidf("a proxy's scheme or keytab needs the proxy too")
		}
		return r, nil
	}
	u, err := dial.ParseProxy(c.Proxy)
	if err != nil {
		return r, refusal.Invalidf("%w", err)
	}
	proxy := dial.Proxy{URL: u, Auth: proxyauth.Config{Keytab: c.ProxyKeytab}}
	if c.ProxyAuth != "" {
		scheme, err := proxyauth.ParseScheme(c.ProxyAuth)
		if err != nil {
			return r, refusal.Invalidf("%w", err)
		}
		proxy.Auth.Schemes = []proxyauth.Scheme{scheme}
		r.logins = []string{strings.ToLower(string(scheme))}
		r.flags = append(r.flags, "--proxy-auth="+r.logins[0])
	}
	if err := proxy.Check(); err != nil {
		return r, refusal.Invalidf("the proxy's login: %w", err)
	}
	switch {
	case c.ProxyKeytab != "":
		r.logins, r.flags = []string{"negotiate"}, append(r.flags, "--proxy-keytab="+c.ProxyKeytab)
		if u.User == nil {
			u.User = url.UserPassword("", "") // curl logs in only if there is a user, even one with no name
		}
	case r.logins == nil && strings.ContainsAny(u.User.Username(), `\@`):
		r.logins = []string{"ntlm", "anyauth"} // anyauth picks Negotiate if that is offered, and then has no ticket
	case r.logins == nil && u.User != nil:
		r.logins = []string{"anyauth", "ntlm"}
	}
	// curl's default port differs from ours, and with socks5 it would look the name up itself.
	u.Host = proxy.Addr()
	if u.Scheme == "socks5" {
		u.Scheme = "socks5h"
	}
	r.proxy = u.String()
	return r, nil
}

// Command returns the line for a POSIX shell that joins a machine with a token, and whether it installs the minion too.
// It does if there are programs to serve, and base is the master's URL and not "".
func (in *Installer) Command(base, token string, r Recipe) (line string, installs bool) {
	script := in.script()
	if base == "" || script == "" {
		if r.proxy != "" {
			r.flags = append(r.flags, "--proxy="+r.proxy)
		}
		return daemon.Command("minion join " + quote(token) + " " + quote(r.flags...)), false
	}
	curl, secrets := `curl -fsSk --retry 8 -o "$f" `+quote(base+scriptPath), quote(token)
	if r.proxy != "" {
		line = "p=" + quote(r.proxy) + "; "
		curl, secrets = `no_proxy= NO_PROXY= https_proxy="$p" `+curl, secrets+` "$p"`
	}
	if r.keytab != "" {
		curl = "KRB5_CLIENT_KTNAME=" + quote(r.keytab) + " KRB5CCNAME=MEMORY: " + curl
	}
	if r.logins != nil {
		curl = "for a in " + quote(r.logins...) + "; do " + curl + " --proxy-$a && break; done"
		secrets += " " + quote(strings.Join(r.logins, " "))
	}
	// printf is the shell's own, so the token is in no process's arguments.
	return fmt.Sprintf(`(%sf=$(mktemp) && trap 'rm -f "$f"' EXIT && %s && `+
		`echo "%x  $f" | $(command -v sha256sum || echo shasum) -c && printf '%%s\n' %s | sh "$f" %s %s)`,
		line, curl, sha256.Sum256([]byte(script)), secrets, quote(base), quote(r.flags...)), true
}

// DialledURL returns the master's URL as a request names it, or "" if it came without TLS and so from the master's own host.
func DialledURL(r *http.Request) string {
	if r.TLS == nil {
		return ""
	}
	return "https://" + r.Host
}

var plainWord = regexp.MustCompile(`^[\w/-][\w./:=@%+-]*$`)

// quote returns words as a shell reads them back.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
