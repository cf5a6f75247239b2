package minion

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"strait/internal/lab"
)

func TestAMisspeltProtectiveKeyIsAFault(t *testing.T) {
	for text, want := range map[string]string{
		"master_fingr: ab":                 "did you mean master_finger?",
		"master_fingerprint: ab":           "did you mean master_finger?",
		"Master-Finger: ab":                "did you mean master_finger?",
		"master_pubkey_fingerprint: ab":    "did you mean master_finger?",
		"verify_master_pubkey_sig: true":   "did you mean verify_master_pubkey_sign?",
		"verify_master_key: true":          "did you mean verify_master_pubkey_sign?",
		"master_sign_pubkey: true":         "did you mean",
		"always_verify_signatures: true":   "did you mean always_verify_signature?",
		"sign_pub_message: true":           "did you mean sign_pub_messages?",
		"minion_sign_mesages: true":        "did you mean minion_sign_messages?",
		"signing_algoritm: x":              "did you mean signing_algorithm?",
		"ssl: {ca_cert: ca.crt}":           "did you mean ssl.ca_certs?",
		"ssl: {fingerprint: ab}":           "did you mean ssl.ca_fingerprint?",
		"SSL: {ca_certs: ca.crt}":          "did you mean ssl?",
		"tls: {ca_certs: ca.crt}":          "did you mean ssl?",
		"ssl.ca_certs: ca.crt":             "belongs under ssl",
		"ssl: {master_finger: ab}":         `is indented under "ssl"`,
		"grains: {a: b, master_finger: c}": `is indented under "grains"`,
	} {
		for _, role := range []string{"id: agent", "relay_listen: 1"} {
			_, err := load(t, "master: salt\n"+text+"\n"+role)
			if got := fmt.Sprint(err); !strings.Contains(got, "etc/minion:2: ") || !strings.Contains(got, want) {
				t.Errorf("%q gave %v", text, err)
			}
		}
	}
}

// The file has the keys of DEFAULT_MINION_OPTS in Salt 3005 to 3008.
func TestAStockMinionsKeysAreHarmless(t *testing.T) {
	keys := strings.Fields(string(must(os.ReadFile("testdata/stock-keys.txt"))))
	keys = append(keys, "include", "mine_functions", "mysql.ssl_ca", "x509_signing_policies", "vault", "features")
	slices.Sort(keys)
	text := "id: web01\nssl: {cert_reqs: CERT_REQUIRED, ssl_version: PROTOCOL_TLSv1_2}\ngrains: {ssl: true}\n"
	for _, key := range slices.Compact(keys) {
		if key != "id" && key != "ssl" && key != "grains" {
			text += key + ":\n"
		}
	}
	if _, err := parse("minion", []byte(text)); err != nil {
		t.Error(err)
	}
}

func TestAProtectionThatWouldNotBeAppliedIsAFault(t *testing.T) {
	for text, refused := range map[string]bool{"disable_modules: [cmd]": true, "whitelist_modules: [test]": true, "disable_modules: []": false} {
		cfg := must(load(t, "master: salt\nid: web01\n"+text))
		if _, err := NewAgent(cfg, zap.NewNop()); (err != nil) != refused || (cfg.Check() != nil) != refused {
			t.Errorf("%q gave %v", text, err)
		}
	}
	finger := "master_finger: " + strings.Repeat("ab:", 31) + "ab\n"
	for stock, refused := range map[string]bool{"id: web01\n": true, "id: web01\n" + finger: false} {
		dir := lab.WriteTree(t, t.TempDir(), map[string]string{"minion": stock})
		if err := must(load(t, "master: salt\nid: web01\nsalt_config_dir: "+dir+"\n"+finger)).Check(); (err != nil) != refused {
			t.Errorf("beside a stock minion with %q: %v", stock, err)
		}
	}
}

func TestAProtectiveKeyInAnIncludedFileIsAFault(t *testing.T) {
	dir := lab.WriteTree(t, t.TempDir(), map[string]string{"finger.conf": "master_finger: ab", "harmless.conf": "log_level: info"})
	if _, err := load(t, "master: salt\ninclude: "+dir+"/*.conf"); !strings.Contains(fmt.Sprint(err), "finger.conf sets master_finger") {
		t.Errorf("an included master_finger gave %v", err)
	}
	if _, err := load(t, "master: salt\ninclude: ["+dir+"/harmless.conf, missing.conf]"); err != nil {
		t.Error(err)
	}
}
