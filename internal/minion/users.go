package minion

import (
	"cmp"
	"os/user"
	"path/filepath"
	"strconv"

	"strait/internal/minion/localuser"
	"strait/internal/value"
)

// relayUsers reads who may connect to the relay, besides root, the relay's user and the stock minion's.
func (f *file) relayUsers() (allowed localuser.Allowed) {
	const key = "relay_users"
	names, isList := f.get(key).([]any)
	if !isList {
		names = value.List(f.list(key))
	}
	for i, item := range names {
		name := value.Str(item)
		if name == "*" {
			allowed.Everyone = true
		} else if uid, known := lookUpUser(name); known {
			allowed.UIDs = append(allowed.UIDs, uid)
		} else {
			f.failAt(f.line(key, i), key, "this machine has no user %q; for a user from a directory such as LDAP, give the uid", name)
		}
	}
	return allowed
}

// lookUpUser takes a name or a uid.
func lookUpUser(name string) (uid int, known bool) {
	if found, err := user.Lookup(name); err == nil {
		name = found.Uid
	}
	uid, err := strconv.Atoi(name)
	return uid, err == nil && uid >= 0
}

// stockUIDs returns the users that the stock minion connects as. The relay's user may be unable to read that minion's
// files. Salt gives the folder of keys to the minion's user, so its owner is one of them.
func (c *Config) stockUIDs() (uids []int) {
	dir := cmp.Or(c.saltDir, SaltDir())
	pkiDir := filepath.Join(dir, "pki", "minion")
	if stock, err := readStockMinion(dir); err == nil {
		pkiDir, uids = stock.pkiDir, stock.uids()
	}
	if uid, err := localuser.FileOwner(pkiDir); err == nil {
		uids = append(uids, uid)
	}
	return uids
}

// uids returns the users other than root that the stock minion's configuration names.
func (s *stockMinion) uids() (uids []int) {
	for _, key := range []string{"user", "sudo_user"} {
		if uid, known := lookUpUser(s.settings.Text(key)); known && uid != 0 {
			uids = append(uids, uid)
		}
	}
	return uids
}
