//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

const (
	proxyPassword = "s3cr@t w0rd"
	// proxyLoginInURL is the one account that NTLM and Basic know.
	proxyLoginInURL = `CORP%5Cweb01:s3cr%40t%20w0rd@`

	// Each of these makes Squid offer a scheme. Samba's helper checks the one password itself, with no domain controller.
	squidKerberos = "auth_param negotiate program /usr/lib/squid/negotiate_kerberos_auth -t none -s GSS_C_NO_NAME -k DIR/proxy.keytab\n"
	squidNTLM     = "auth_param ntlm program DIR/ntlm\n"
	squidWrapped  = "auth_param negotiate program /usr/lib/squid/negotiate_wrapper_auth --ntlm DIR/ntlm --kerberos /usr/lib/squid/negotiate_kerberos_auth\n"
	squidBasic    = "auth_param basic program /usr/lib/squid/basic_fake_auth\n"

	squidWithLogins = `http_port ADDRESS
acl known proxy_auth REQUIRED
acl salt dstdomain .salt.test
http_access allow CONNECT known salt
http_access deny all
hosts_file DIR/hosts
logformat logins %>Hs %un %.9{Proxy-Authorization}>h
access_log stdio:DIR/access.log logins
` + squidBasics
	realmSettings = `[libdefaults]
default_realm = CORP.TEST
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
[realms]
CORP.TEST = {
	kdc = ADDRESS
	kdc_listen = ""
	kdc_tcp_listen = ADDRESS
	database_name = DIR/principals
	key_stash_file = DIR/stash
}
[logging]
default = STDERR
`
)

// startAfter starts a command with a prefix, such as one that enters a namespace.
func startAfter(t *testing.T, prefix []string, cmd *exec.Cmd) *lab.Process {
	line := slices.Concat(prefix, cmd.Args)
	prefixed := exec.Command(line[0], line[1:]...)
	prefixed.Env = cmd.Env
	return lab.Start(t, prefixed)
}

// A loginProxy is a Squid that lets those who log in reach acme.salt.test and console.salt.test, both on loopback.
type loginProxy struct {
	*lab.Process
	t         *testing.T
	addr, dir string
}

// startLoginProxy takes Squid's lines for its schemes, the text of its keytab, and what to run before each program.
func startLoginProxy(t *testing.T, schemes, keytab string, prefix ...string) loginProxy {
	p := loginProxy{t: t, addr: lab.FreeAddr(t), dir: lab.Dir(t)}
	lab.WriteTree(t, p.dir, map[string]string{
		"squid.conf":   strings.NewReplacer("DIR", p.dir, "ADDRESS", p.addr).Replace(schemes + squidWithLogins),
		"hosts":        "127.0.0.1 acme.salt.test console.salt.test\n",
		"proxy.keytab": keytab,
		"access.log":   "",
		"ntlm": fmt.Sprintf("#!/bin/sh\nexec %s --configfile=/dev/null --helper-protocol=squid-2.5-ntlmssp --domain=CORP --username=web01 --password='%s'\n",
			lab.Program(t, "ntlm_auth", "winbind"), proxyPassword),
	})
	for path, mode := range map[string]os.FileMode{p.dir: 0o755, p.dir + "/access.log": 0o666} { // Squid runs as another user
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	name := "strait" + strings.TrimPrefix(filepath.Base(p.dir), "lab")
	p.Process = startAfter(t, prefix, exec.Command(lab.Program(t, "squid", "squid"), "-N", "-d1", "-n", name, "-f", p.dir+"/squid.conf"))
	t.Cleanup(func() { p.Stop() }) // killed, it would leave its shared memory behind
	p.WaitFor("Accepting HTTP Socket connections")
	return p
}

// requests has a line for each request that has ended: its status, its user, and the start of its login.
func (p loginProxy) requests() string { return lab.ReadFile(p.t, p.dir, "access.log") }

// A realm is MIT's KDC on loopback, with a keytab for web01 and one for the proxy at localhost.
type realm struct {
	*lab.Process
	t         *testing.T
	dir, conf string
}

func startRealm(t *testing.T, prefix ...string) realm {
	r, addr := realm{t: t, dir: lab.Dir(t)}, lab.FreeAddr(t)
	r.conf = filepath.Join(r.dir, "krb5.conf")
	lab.WriteTree(t, r.dir, map[string]string{"krb5.conf": strings.NewReplacer("DIR", r.dir, "ADDRESS", addr).Replace(realmSettings)})
	lab.Output(t, r.command("kdb5_util", "create", "-s", "-P", "stashed"))
	r.admin("addprinc", "-pw", proxyPassword, "+requires_preauth", "alice")
	for principal, keytab := range map[string]string{"web01": "web01.keytab", "HTTP/localhost": "proxy.keytab", "HTTP/other": "other.keytab"} {
		r.admin("addprinc", "-randkey", "+requires_preauth", principal)
		r.admin("ktadd", "-k", keytab, principal)
	}
	r.Process = startAfter(t, prefix, r.command("krb5kdc", "-n"))
	r.WaitFor("commencing operation")
	return r
}

func (r realm) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(lab.Program(r.t, program, "krb5-admin-server"), args...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "KRB5_CONFIG="+r.conf, "KRB5_KDC_PROFILE="+r.conf)
	return cmd
}

func (r realm) admin(args ...string) { lab.Output(r.t, r.command("kadmin.local", args...)) }

func TestLoggingInToSquid(t *testing.T) {
	t.Parallel()
	master := newStrait(t, "", nil)
	master.configure(fmt.Sprintf("[tenant.acme]\nnames = [\"acme.salt.test\"]\npublic_address = %q\n", strings.Replace(master.Addr, "127.0.0.1", "acme.salt.test", 1)))
	master.start()
	token := strings.TrimSpace(master.must("token", "create", "--uses", "20"))

	kdc := startRealm(t)
	lab.Output(t, kdc.command("kinit", "-k", "-t", "web01.keytab", "-c", "tickets", "web01"))
	keytab, tickets := "--proxy-keytab="+kdc.dir+"/web01.keytab", "--proxy-ccache=FILE:"+kdc.dir+"/tickets"
	proxyKeys := lab.ReadFile(t, kdc.dir, "proxy.keytab")
	every, wrapped, basic := startLoginProxy(t, squidKerberos+squidNTLM+squidBasic, proxyKeys), startLoginProxy(t, squidWrapped, ""), startLoginProxy(t, squidBasic, "")
	at := func(p loginProxy, login string) string {
		return "--proxy=http://" + login + strings.Replace(p.addr, "127.0.0.1", "localhost", 1)
	}
	join := func(dir string, flags ...string) *exec.Cmd {
		return minionCommand(t, dir, append([]string{"join", token, "--id", filepath.Base(dir), "--proxy-krb5-conf", kdc.conf}, flags...)...)
	}

	dirs := map[string]string{}
	for _, c := range []struct {
		name, scheme, logged string
		proxy                loginProxy
		flags                []string
	}{
		{"ntlm", "NTLM", "web01 NTLM", every, []string{at(every, proxyLoginInURL)}},
		{"ntlm in negotiate", "Negotiate", "web01 Negotiate", wrapped, []string{at(wrapped, proxyLoginInURL)}},
		{"keytab", "Negotiate", "200 web01@CORP.TEST Negotiate", every, []string{at(every, ""), keytab}},
		{"cache", "Negotiate", "200 web01@CORP.TEST Negotiate", every, []string{at(every, ""), tickets}},
		{"password", "Negotiate", "200 alice@CORP.TEST Negotiate", every, []string{at(every, "alice%40corp.test:s3cr%40t%20w0rd@")}},
	} {
		dirs[c.name] = lab.Dir(t)
		lab.Output(t, join(dirs[c.name], c.flags...))
		minionWants(t, lab.Output(t, minionCommand(t, dirs[c.name], "doctor")), "after a login by "+c.scheme, "ok    publish")
		c.proxy.Until("log "+c.logged, func() bool { return strings.Contains(c.proxy.requests(), c.logged) })
	}
	lab.Start(t, minionCommand(t, dirs["keytab"], "serve"))
	master.awaitPing("acme", filepath.Base(dirs["keytab"]))

	for want, flags := range map[string][]string{
		"refused the user name or password in NTLM":         {at(every, "CORP%5Cweb01:s3cr-wrong@")},
		"the KDC refused the password of alice@CORP.TEST":   {at(every, "alice%40CORP.TEST:s3cr-wrong@")},
		"the KDC knows no user bob@CORP.TEST":               {at(every, "bob%40CORP.TEST:s3cr@"), "--proxy-auth=negotiate"},
		"the KDC knows no service principal HTTP/127.0.0.1": {"--proxy=" + every.addr, keytab},
		"refused a new Kerberos ticket for HTTP/other":      {at(every, ""), keytab, "--proxy-spn=HTTP/other"},
		"is not a keytab":       {at(every, ""), "--proxy-keytab=" + kdc.conf},
		"is not a ticket cache": {at(every, ""), "--proxy-ccache=" + kdc.conf},
		"wants Negotiate or NTLM or Basic; set proxy_username":  {at(every, "")},
		"wants Basic, and this machine uses only NTLM":          {at(basic, proxyLoginInURL), "--proxy-auth=ntlm"},
		"wants Basic, and this machine uses only Negotiate or ": {at(basic, "web01:s3cr@"), keytab},
	} {
		got := lab.Run(t, join(lab.Dir(t), flags...))
		if minionWants(t, got.Stderr, want); got.Code != 1 || strings.Contains(got.Stderr, "s3cr") {
			t.Errorf("%v: status %d, %q", flags, got.Code, got.Stderr)
		}
	}

	sick := func(name string, want ...string) {
		t.Helper()
		got := lab.Run(t, minionCommand(t, dirs[name], "doctor"))
		minionWants(t, got.Stdout, append(want, "FAIL  proxy")...)
	}
	// join has written down that NTLM works, so a proxy that later offers only Basic gets no password.
	settings := lab.ReadFile(t, dirs["ntlm"], "minion.yaml")
	lab.WriteTree(t, dirs["ntlm"], map[string]string{"minion.yaml": strings.Replace(settings, at(every, "")[len("--proxy="):], "http://"+basic.addr, 1)})
	sick("ntlm", "the proxy wants Basic", "see proxy_auth")
	kdc.admin("cpw", "-randkey", "web01")
	sick("keytab", "does not have the present key of web01@CORP.TEST", "export the keytab again")
	kdc.Stop()
	sick("password", "no Kerberos KDC answered", "must reach a KDC directly")

	for _, p := range []loginProxy{every, basic} {
		if p.Stop(); strings.Contains(p.requests(), "Basic") || !strings.Contains(p.requests(), "407") {
			t.Errorf("want refusals, and no password in Basic:\n%s", p.requests())
		}
	}
}
