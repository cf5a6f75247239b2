package proxyauth

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	"strait/internal/textfile"
)

// This file makes a Kerberos client from krb5.conf, and a keytab, a ticket cache or a password.

const (
	renewCache   = "renew it with kinit or k5start, or use proxy_keytab, which needs no renewing"
	makeReadable = "the service's user must be able to read it, outside /home, /root and /tmp"
)

// noFAST leaves out a check of the KDC's reply that Active Directory does not support.
var noFAST = client.DisablePAFXFAST(true)

func newClient(c Config) (*client.Client, error) {
	conf, err := readKRB5Conf(c.KRB5Conf)
	switch {
	case err != nil:
		return nil, err
	case c.Keytab != "":
		return clientFromKeytab(c.Keytab, c.User, conf)
	case c.CCache != "":
		return clientFromCache(c.CCache, conf)
	}
	name, realm := splitUser(c.User)
	if !slices.ContainsFunc(conf.Realms, func(r config.Realm) bool { return r.Realm == realm }) {
		realm = strings.ToUpper(realm) // people type their mail address
	}
	return client.NewWithPassword(name, realm, c.Password, conf, noFAST), nil
}

// splitUser drops a DOMAIN\, which is not a realm's name.
func splitUser(user string) (name, realm string) {
	name, realm, _ = strings.Cut(user[strings.LastIndex(user, `\`)+1:], "@")
	return name, realm
}

// gokrb5 refuses this setting's value "fallback", which Fedora and RHEL ship. It makes no use of the setting.
var canonicalizeLine = regexp.MustCompile(`(?m)^\s*dns_canonicalize_hostname\s*=.*$`)

// readKRB5Conf finds KDCs in DNS unless the file says otherwise, as MIT's library does. So the system needs no file.
func readKRB5Conf(path string) (*config.Config, error) {
	named := cmp.Or(path, os.Getenv("KRB5_CONFIG"))
	path = cmp.Or(named, "/etc/krb5.conf")
	text, err := textfile.Read(path)
	if err != nil && (named != "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, &Error{Err: err, Advice: makeReadable}
	}
	conf, err := config.NewFromString("[libdefaults]\ndns_lookup_kdc = true\n[other]\n" + canonicalizeLine.ReplaceAllString(string(text), ""))
	if conf == nil { // otherwise an error is about settings of Kerberos 4
		return nil, failure("correct it, or name a simpler file in proxy_krb5_conf", "%s: %w", path, err)
	}
	// TCP goes first, since a firewall that drops UDP would cost 5 s for each message. The limit 1 means TCP alone.
	conf.LibDefaults.UDPPreferenceLimit = min(conf.LibDefaults.UDPPreferenceLimit, 2)
	return conf, nil
}

// clientFromKeytab logs in as user, or else as a machine account, or else as the first principal. In a keytab from
// Active Directory, only the machine account (NAME$) may log in.
func clientFromKeytab(path, user string, conf *config.Config) (*client.Client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, &Error{Err: err, Advice: makeReadable}
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil || len(keys.Entries) == 0 { // its error may quote the keys
		return nil, failure("export one with ktutil, kadmin or ktpass", "%s is not a keytab", path)
	}
	var principals []string
	for _, entry := range keys.Entries {
		principals = append(principals, entry.Principal.String())
	}
	wantName, wantRealm := splitUser(user)
	chosen := slices.IndexFunc(principals, func(principal string) bool {
		name, realm := splitUser(principal)
		if user == "" {
			return strings.HasSuffix(name, "$")
		}
		return strings.EqualFold(name, wantName) && strings.EqualFold(realm, cmp.Or(wantRealm, realm))
	})
	if chosen < 0 && user != "" {
		return nil, failure("set proxy_username to that, or leave it out", "the keytab %s has no key of %s, but has one of %s", path, user, principals[0])
	}
	principal := principals[max(chosen, 0)]

	// The KDC must answer under a kind of key that the keytab has.
	var kinds []int32
	for i, entry := range keys.Entries {
		if principals[i] == principal {
			kinds = append(kinds, entry.Key.KeyType)
		}
	}
	defaults := &conf.LibDefaults
	defaults.DefaultTktEnctypeIDs = slices.DeleteFunc(defaults.DefaultTktEnctypeIDs, func(kind int32) bool { return !slices.Contains(kinds, kind) })
	if len(defaults.DefaultTktEnctypeIDs) == 0 {
		defaults.DefaultTktEnctypeIDs = kinds
	}
	name, realm := splitUser(principal)
	return client.NewWithKeytab(name, realm, keys, conf, noFAST), nil
}

func clientFromCache(path string, conf *config.Config) (*client.Client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, &Error{Err: err, Advice: "make it with kinit -c FILE:" + path + "; " + makeReadable}
	}
	cache := new(credentials.CCache)
	if len(data) == 0 || cache.Unmarshal(data) != nil {
		return nil, failure("make one with kinit -c FILE:"+path, "%s is not a ticket cache", path)
	}
	granting := types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+cache.GetClientRealm())
	if entry, ok := cache.GetEntry(granting); ok && time.Now().After(entry.EndTime) {
		return nil, failure(renewCache, "the ticket in %s expired at %s", path, entry.EndTime.UTC().Format(time.RFC3339))
	}
	user, err := client.NewFromCCache(cache, conf, noFAST)
	if err != nil {
		return nil, failure(renewCache, "%s: %w", path, err)
	}
	return user, nil
}

var otherCacheKind = regexp.MustCompile(`^(KEYRING|KCM|DIR|MEMORY|API|MSLSA):`)

// ParsePath reads the name of a keytab or a ticket cache as Kerberos writes it, with or without FILE: in front.
func ParsePath(name string) (string, error) {
	if otherCacheKind.MatchString(name) {
		return "", errors.New("only a file can be read; make one with kinit -c FILE:PATH")
	}
	return strings.TrimPrefix(name, "FILE:"), nil
}
