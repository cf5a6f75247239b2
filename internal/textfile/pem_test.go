package textfile

import "testing"

func TestDecodePEM(t *testing.T) {
	for raw, want := range map[string]string{
		"key: |\n  -----BEGIN A-----\n\tQQ==\n  -----END A-----\n": "key: |\n-----BEGIN A-----\nQQ==\n-----END A-----\n",
		" -----BEGIN A-----\rQQ==\r\n":                             "-----BEGIN A-----\nQQ==\n",
		"\x30\x82\n \xff\t":                                        "\x30\x82\n \xff\t", // DER
	} {
		if got := string(DecodePEM([]byte(raw))); got != want {
			t.Errorf("%q became %q, want %q", raw, got, want)
		}
	}
}
