// Package proxyauth logs in to an HTTP proxy, with Negotiate (RFC 4559), NTLM or Basic.
//
//	var login proxyauth.Login
//	err := login.Run(ctx, proxyauth.Config{User: `CORP\web01`, Password: password}, sendConnect)
//
// It makes no connection to the proxy itself, and does not use Windows' own single sign-on.
package proxyauth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/Azure/go-ntlmssp"
)

// A Scheme is a way to log in, as a proxy names it.
type Scheme string

// The schemes.
const (
	Negotiate Scheme = "Negotiate"
	NTLM      Scheme = "NTLM"
	Basic     Scheme = "Basic"
)

// ParseScheme reads a scheme's name in any case. "kerberos" is Negotiate.
func ParseScheme(name string) (Scheme, error) {
	switch strings.ToLower(name) {
	case "negotiate", "kerberos":
		return Negotiate, nil
	case "ntlm":
		return NTLM, nil
	case "basic":
		return Basic, nil
	}
	return "", fmt.Errorf("%.40q is not negotiate, ntlm or basic", name)
}

// Config says who logs in, and how. Its zero value logs in nowhere.
type Config struct {
	User, Password string // the user may be NAME, DOMAIN\NAME or NAME@REALM
	// Schemes are those that may be used. None means any, but not Basic if there is a keytab or a cache.
	Schemes []Scheme
	// BasicFirst sends the password in Basic without waiting for a challenge, if Schemes allow that.
	BasicFirst bool

	Keytab, CCache string // files; one at most
	KRB5Conf       string // empty means the system's
	SPN            string // the proxy's service principal, such as HTTP/proxy.corp.example
}

// Check refuses settings that could never log in.
func (c Config) Check() error {
	switch {
	case strings.ContainsFunc(c.User, func(r rune) bool { return r < ' ' }):
		return errors.New(`the user name has a control character; in YAML, write 'DOMAIN\user' in single quotes`)
	case c.Keytab != "" && c.CCache != "":
		return errors.New("give a keytab or a ticket cache, not both")
	case c.hasKerberosFile() && len(c.Schemes) > 0 && !slices.Contains(c.Schemes, Negotiate):
		return errors.New("a keytab or a ticket cache is used only by negotiate")
	case len(c.Schemes) > 0 && len(c.usable()) == 0:
		return errors.New("there is nothing to log in with; give a user and password, or for negotiate a keytab or a ticket cache")
	}
	return nil
}

func (c Config) hasKerberosFile() bool { return c.Keytab != "" || c.CCache != "" }

// usesKerberos reports whether Negotiate carries Kerberos. Otherwise it carries NTLM, as it does for Windows.
func (c Config) usesKerberos() bool { return c.hasKerberosFile() || strings.Contains(c.User, "@") }

// usable returns the schemes that are allowed and have what they need, the best first.
func (c Config) usable() []Scheme {
	var schemes []Scheme
	switch {
	case c.hasKerberosFile() && c.Password == "":
		schemes = []Scheme{Negotiate}
	case c.usesKerberos():
		schemes = []Scheme{Negotiate, NTLM, Basic}
	case c.User != "":
		schemes = []Scheme{NTLM, Negotiate, Basic}
	}
	return slices.DeleteFunc(schemes, func(s Scheme) bool {
		if len(c.Schemes) > 0 {
			return !slices.Contains(c.Schemes, s)
		}
		return s == Basic && c.hasKerberosFile()
	})
}

// A Send makes one request with a value for Proxy-Authorization, which may be empty. It uses a new connection, unless
// sameConnection is set. If the answer is 407, its error is a [*Challenge].
type Send func(authorization string, sameConnection bool) error

// A Challenge is a proxy's answer 407.
type Challenge struct {
	Err     error
	Headers []string // of Proxy-Authenticate
}

func (c *Challenge) Error() string { return c.Err.Error() }

// find returns what follows a scheme's name, and whether the proxy offers that scheme.
func (c *Challenge) find(scheme Scheme) (data string, offered bool) {
	for item := range strings.SplitSeq(strings.Join(c.Headers, ","), ",") {
		name, data, _ := strings.Cut(strings.TrimSpace(item), " ")
		if strings.EqualFold(name, string(scheme)) {
			return strings.TrimSpace(data), true
		}
	}
	return "", false
}

// offers returns those of schemes that the proxy takes. A proxy that names none is taken to want Basic.
func (c *Challenge) offers(schemes ...Scheme) []Scheme {
	return slices.DeleteFunc(slices.Clone(schemes), func(s Scheme) bool {
		_, offered := c.find(s)
		return !offered && (s != Basic || len(c.Headers) > 0)
	})
}

// An Error is a login that failed. Its text holds no password or key.
type Error struct {
	Err    error
	Advice string

	wrongPassword bool
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// A Login remembers the scheme that worked last, and a Kerberos ticket. It serves one Config, and is safe for concurrent use.
type Login struct {
	mu       sync.Mutex
	worked   Scheme
	kerberos ticketCache
}

// Scheme returns the scheme that last worked, or "".
func (l *Login) Scheme() Scheme {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.worked
}

// Run calls send until the proxy accepts a request. It returns an [*Error] if it cannot log in, or else send's own error.
//
// It tries the schemes that the proxy offers, the best first. A wrong password ends that, since each try counts towards
// locking the account. Once a stronger scheme has worked, Basic is not used.
func (l *Login) Run(ctx context.Context, c Config, send Send) error {
	schemes, scheme := c.usable(), l.Scheme()
	switch {
	case scheme == Negotiate, scheme == NTLM:
		schemes = slices.DeleteFunc(schemes, func(s Scheme) bool { return s == Basic })
	case len(schemes) == 1:
		scheme = schemes[0]
	case c.BasicFirst && slices.Contains(schemes, Basic):
		scheme = Basic
	}
	untried := slices.Clone(schemes)
	var offer *Challenge // the latest that lists the proxy's schemes
	var failure *Error   // of the best scheme that the proxy takes
	for {
		err := l.try(ctx, c, scheme, send)
		if err == nil {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.worked = scheme
			return nil
		}
		failed, isLogin := errors.AsType[*Error](err)
		if challenge, ok := err.(*Challenge); ok { //nolint:errorlint // One inside an Error has been judged.
			offer, failed = challenge, refusal(c, scheme, challenge)
		} else if !isLogin {
			return err
		}
		if failed != nil && failed.wrongPassword {
			return failed
		}
		if failure == nil {
			failure = failed
		}
		untried = slices.DeleteFunc(untried, func(s Scheme) bool { return s == scheme })
		if offer != nil {
			untried = offer.offers(untried...)
		}
		switch {
		case len(untried) > 0 && offer == nil:
			scheme = "" // ask what else the proxy takes
		case len(untried) > 0:
			scheme = untried[0]
		case failure != nil:
			return failure
		default:
			return &Error{Err: offer, Advice: mismatchAdvice(schemes, offer)}
		}
	}
}

func (l *Login) try(ctx context.Context, c Config, scheme Scheme, send Send) error {
	switch {
	case scheme == "":
		return send("", false)
	case scheme == Basic:
		return send(authorization(Basic, []byte(c.User+":"+c.Password)), false)
	case scheme == Negotiate && c.usesKerberos():
		return l.kerberos.logIn(ctx, c, send)
	}
	return logInByNTLM(c, scheme, send)
}

func authorization(scheme Scheme, token []byte) string {
	return string(scheme) + " " + base64.StdEncoding.EncodeToString(token)
}

// logInByNTLM takes two requests on one connection.
func logInByNTLM(c Config, scheme Scheme, send Send) error {
	hello, err := ntlmssp.NewNegotiateMessage("", "")
	if err != nil {
		return err
	}
	err = send(authorization(scheme, hello), false)
	challenge, ok := errors.AsType[*Challenge](err)
	if !ok {
		return err
	}
	data, _ := challenge.find(scheme)
	if data == "" {
		return challenge
	}
	message, err := base64.StdEncoding.DecodeString(data)
	if err == nil {
		// A backslash is often doubled for a shell or a file that did not need it.
		message, err = ntlmssp.NewAuthenticateMessage(message, strings.Replace(c.User, `\\`, `\`, 1), c.Password, nil)
	}
	if err != nil {
		return &Error{Err: errors.New("the proxy's NTLM challenge cannot be answered"), Advice: "the proxy must take NTLM version 2"}
	}
	err = send(authorization(scheme, message), true)
	if _, refused := errors.AsType[*Challenge](err); refused {
		return &Error{err, `the proxy refused the user name or password in NTLM; a domain's user is written DOMAIN\user`, true}
	}
	return err
}

// refusal explains a challenge that answered a try. It returns nil if the proxy does not take that scheme at all.
func refusal(c Config, tried Scheme, challenge *Challenge) *Error {
	switch {
	case tried == "" || len(challenge.offers(tried)) == 0:
		return nil
	case tried == Basic:
		return &Error{challenge, "the proxy refused the user name or password", true}
	case tried == NTLM:
		return &Error{Err: challenge, Advice: "the proxy offers NTLM, but sent no challenge; see its log"}
	case !c.usesKerberos():
		return &Error{Err: challenge, Advice: "the proxy's Negotiate takes only Kerberos; write the user as NAME@REALM, or set proxy_keytab"}
	}
	return &Error{Err: challenge, Advice: "the proxy refused a new Kerberos ticket for " + c.SPN +
		"; its clock may differ from this machine's, or its keytab may lack that principal's present key (see proxy_spn)"}
}

func mismatchAdvice(ours []Scheme, challenge *Challenge) string {
	theirs := challenge.offers(Negotiate, NTLM, Basic)
	switch {
	case len(theirs) == 0:
		return "the proxy takes none of Negotiate, NTLM and Basic; have this host exempted"
	case len(ours) > 0:
		return "the proxy wants " + joinSchemes(theirs) + ", and this machine uses only " + joinSchemes(ours) + "; see proxy_auth"
	case theirs[0] == Negotiate:
		return "the proxy wants " + joinSchemes(theirs) + "; set proxy_username and proxy_password, or proxy_keytab"
	}
	return "the proxy wants " + joinSchemes(theirs) + "; set proxy_username and proxy_password"
}

func joinSchemes(schemes []Scheme) string {
	names := make([]string, len(schemes))
	for i, s := range schemes {
		names[i] = string(s)
	}
	return strings.Join(names, " or ")
}
