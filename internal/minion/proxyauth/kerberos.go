package proxyauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"golang.org/x/sync/singleflight"
)

// A ticket lets one user log in to the proxy.
type ticket struct {
	user   *credentials.Credentials
	sealed messages.Ticket
	key    types.EncryptionKey
}

// A ticketCache keeps a ticket for as long as the proxy takes it, so most logins need no KDC. Each new ticket starts
// from the files, which may have been renewed or replaced meanwhile.
type ticketCache struct {
	kept     atomic.Pointer[ticket]
	fetching singleflight.Group
}

func (tc *ticketCache) logIn(ctx context.Context, c Config, send Send) error {
	if kept := tc.kept.Load(); kept != nil {
		err := kept.present(send)
		if _, refused := errors.AsType[*Challenge](err); !refused {
			return err
		}
		tc.kept.CompareAndSwap(kept, nil)
	}
	// gokrb5 takes no context. It gives each KDC 5 s, so the fetch ends by itself.
	select {
	case <-ctx.Done():
		return &Error{Err: fmt.Errorf("asking for a Kerberos ticket: %w", ctx.Err()), Advice: reachKDC}
	case fetched := <-tc.fetching.DoChan("", func() (any, error) { return tc.fetch(c) }):
		if fetched.Err != nil {
			return fetched.Err
		}
		return fetched.Val.(*ticket).present(send)
	}
}

func (t *ticket) present(send Send) error {
	first, err := spnego.NewNegTokenInitKRB5(&client.Client{Credentials: t.user}, t.sealed, t.key)
	if err != nil {
		return err
	}
	token, err := (&spnego.SPNEGOToken{Init: true, NegTokenInit: first}).Marshal()
	if err != nil {
		return err
	}
	return send(authorization(Negotiate, token), false)
}

func (tc *ticketCache) fetch(c Config) (t *ticket, err error) {
	defer func() {
		if recover() != nil { // gokrb5 indexes past the end of a short file or message
			err = &Error{Err: errors.New("a Kerberos file, or the KDC's answer, is damaged"), Advice: "check " + cmp.Or(c.Keytab, c.CCache, "krb5.conf") + " with klist"}
		}
	}()
	user, err := newClient(c)
	if err != nil {
		return nil, err
	}
	defer user.Destroy() // or it would renew its tickets for ever
	service, realm, hasRealm := strings.Cut(c.SPN, "@")
	if _, host, _ := strings.Cut(service, "/"); hasRealm {
		user.Config.DomainRealm[host] = realm
	}
	t = &ticket{user: user.Credentials}
	if t.sealed, t.key, err = user.GetServiceTicket(service); err != nil {
		return nil, explain(err, c, t.user.UserName()+"@"+t.user.Realm())
	}
	tc.kept.Store(t)
	return t, nil
}

const reachKDC = "this machine must reach a KDC directly; name it in krb5.conf or in the realm's DNS records"

// explain goes by the text of gokrb5's error, which is all that it keeps of the KDC's code.
func explain(err error, c Config, user string) *Error {
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(err.Error(), phrase) {
				return true
			}
		}
		return false
	}
	wrongKey := says("KDC_ERR_PREAUTH_FAILED", "error decrypting EncPart of AS_REP", "matching key not found", "KDC_ERR_ETYPE_NOSUPP")
	switch {
	case says("KRB_AP_ERR_SKEW", "clock skew", "KRB_AP_ERR_TKT_NYV", "KDC_ERR_NEVER_VALID"):
		return failure("set the clock, by NTP", "this machine's clock is too far from the Kerberos KDC's")
	case says("KDC_ERR_S_PRINCIPAL_UNKNOWN"):
		return failure("name the proxy as its own principal does, not by an alias or an address, or set proxy_spn",
			"the KDC knows no service principal %s", c.SPN)
	case says("KDC_ERR_C_PRINCIPAL_UNKNOWN"):
		return failure("check proxy_username", "the KDC knows no user %s", user)
	case says("KDC_ERR_CLIENT_REVOKED", "KDC_ERR_KEY_EXPIRED", "KDC_ERR_NAME_EXP"):
		return &Error{fmt.Errorf("the account %s is locked or disabled, or it or its password has expired", user), "ask the realm's administrator", true}
	case says("KRB_AP_ERR_TKT_EXPIRED"):
		return failure(renewCache, "the KDC says that the ticket of %s has expired", user)
	case wrongKey && c.Keytab != "":
		return failure("export the keytab again; a change of password makes an earlier one useless",
			"the keytab %s does not have the present key of %s", c.Keytab, user)
	case wrongKey:
		return &Error{fmt.Errorf("the KDC refused the password of %s", user), "check proxy_password", true}
	case says("Networking_Error", "does not have any defined KDCs"):
		return failure(reachKDC, "no Kerberos KDC answered for %s", user)
	}
	return failure("try the same login with kinit and kvno", "no Kerberos ticket for %s: %w", c.SPN, err)
}

func failure(advice, format string, a ...any) *Error {
	return &Error{Err: fmt.Errorf(format, a...), Advice: advice}
}
