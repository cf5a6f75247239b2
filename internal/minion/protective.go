package minion

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/config"
	"strait/internal/textfile"
	"strait/internal/value"
)

// protectiveKeys are the settings without which a minion would trust or reveal more than was meant. An unknown key that
// looks like one of them is a fault, where any other unknown key is only a warning.
var protectiveKeys = []string{
	"master_finger", "verify_master_pubkey_sign", "always_verify_signature", "master_sign_key_name", "pki_dir",
	"sign_pub_messages", "minion_sign_messages", "minion_sign_fileserver_messages", "encryption_algorithm", "signing_algorithm",
	"ssl", "ssl.ca_certs", "ssl.ca_fingerprint", "ssl.certfile", "ssl.keyfile", "proxy_auth",
}

// otherNames are how names start that people give a protective key, and that are too far from it to count as a typo.
var otherNames = [][2]string{
	{"finger", "master_finger"}, {"master_key_finger", "master_finger"}, {"master_pubkey_finger", "master_finger"},
	{"master_pub_finger", "master_finger"}, {"verify_master", "verify_master_pubkey_sign"}, {"verify_sign", "verify_master_pubkey_sign"},
	{"verify_pub", "verify_master_pubkey_sign"}, {"master_sign_pub", "verify_master_pubkey_sign"},
	{"ca_finger", "ssl.ca_fingerprint"}, {"ssl.finger", "ssl.ca_fingerprint"}, {"ca_cert", "ssl.ca_certs"}, {"ssl.ca", "ssl.ca_certs"},
}

// stockLookalikes are keys of a stock minion that resemble a protective key, and that neither the agent nor the relay reads.
var stockLookalikes = []string{"ssl.cert_reqs", "ssl.ssl_version", "ssl.ciphers"}

// refuseSlips adds a fault for each key that was evidently meant as a protective one, and is misspelt or misplaced.
func (f *file) refuseSlips(known []string) {
	f.refuseIncludedProtection()
	for key, v := range f.root.All() {
		name := value.Str(key)
		f.refuseSlip(name, known)
		section, _ := v.(*value.Map)
		for key := range section.All() {
			inner := value.Str(key)
			if inner != "ssl" && inner != "pki_dir" && slices.Contains(protectiveKeys, inner) { // those two are common words
				f.failAt(f.line(name+"."+inner), inner, "is indented under %q, where it would protect nothing", name)
			} else if name == "ssl" {
				f.refuseSlip("ssl."+inner, known)
			}
		}
		if strings.HasPrefix(name, "ssl.") && slices.Contains(protectiveKeys, name) {
			f.failAt(max(f.lines.At(name), 1), name, "belongs under ssl, as in \"ssl: {%s: ...}\"", strings.TrimPrefix(name, "ssl."))
		}
	}
}

// refuseIncludedProtection adds a fault for a protective key in a file that include names, since that file is not read.
func (f *file) refuseIncludedProtection() {
	for _, item := range value.AsList(f.root.Get("include")) {
		pattern := value.Str(item)
		if !filepath.IsAbs(pattern) {
			pattern = f.beside(pattern)
		}
		paths, _ := filepath.Glob(pattern) // a malformed pattern names no file
		for _, path := range paths {
			text, _ := textfile.Read(path) // neither does a folder
			included, err := parseFile(path, text)
			if err != nil {
				continue
			}
			for _, key := range protectiveKeys {
				if value.Truth(included.root.Get(key)) && !f.root.Has(key) {
					f.fail("include", "%s sets %s, but included files are not read; set it in this file", path, key)
				}
			}
		}
	}
}

func (f *file) refuseSlip(name string, known []string) {
	if slices.Contains(known, name) || slices.Contains(stockLookalikes, name) {
		return
	}
	if meant := protectiveKeyMeantBy(name, known); meant != "" {
		f.failAt(f.line(name), fmt.Sprintf("%.80q", name), "unknown key; did you mean %s? Misspelt, it would protect nothing", meant)
	}
}

func protectiveKeyMeantBy(name string, known []string) string {
	name = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(name))
	if name == "tls" {
		return "ssl"
	}
	if nearest := config.Nearest(name, known); slices.Contains(protectiveKeys, nearest) {
		return nearest
	}
	for _, other := range otherNames {
		if strings.HasPrefix(name, other[0]) {
			return other[1]
		}
	}
	return ""
}

// checkModuleLimits refuses Salt's limits on what a master may run. The agent has none, and would run all its functions.
func (f *file) checkModuleLimits() error {
	for _, key := range []string{"disable_modules", "whitelist_modules"} {
		if value.Truth(f.root.Get(key)) {
			return fmt.Errorf("%s:%d: %s: the agent cannot limit its functions; use a stock minion behind the relay, or remove the key", f.path, f.line(key), key)
		}
	}
	return nil
}

// checkStockMinionVerifies refuses a check of the master that only the relay's file asks for. The relay passes bytes on,
// so the check is made only if the stock minion's own configuration has it.
func (c *Config) checkStockMinionVerifies() error {
	f := c.file
	for _, key := range []string{"master_finger", "verify_master_pubkey_sign"} {
		if !value.Truth(f.root.Get(key)) {
			continue
		}
		stock, err := readStockMinion(cmp.Or(c.saltDir, SaltDir()))
		if err == nil && stock.settings.Len() > 0 && !value.Truth(stock.settings.Get(key)) {
			return fmt.Errorf("%s:%d: %s: the relay cannot check this; set it for the stock minion, in %s", f.path, f.line(key), key, stock.dir)
		}
	}
	return nil
}
