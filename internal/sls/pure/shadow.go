package pure

import (
	"bytes"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
)

const (
	cryptAlphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	cryptRounds   = 5000
	maxCryptSalt  = 16
	maxPassword   = 511 // as in libxcrypt
)

// shadowHash returns a password as /etc/shadow holds it, by the SHA-crypt of crypt(3).
func shadowHash(t *py.Thread, password, salt any, name string) string {
	prefix, ok := map[string]string{"sha256": "$5$", "sha512": "$6$"}[name]
	if !ok {
		py.Check(notimplemented.Errorf("the password hash %q is not supported; there are sha512 and sha256", name))
	}
	if salt == nil {
		salt = randomText(t, []rune(cryptAlphabet), maxCryptSalt)
	}
	p, s := Data(password), Data(salt)
	if strings.Trim(s, cryptAlphabet) != "" || len(p) > maxPassword {
		py.Raise("a salt can hold only letters, digits, . and /, and a password at most %d bytes", maxPassword)
	}
	s = s[:min(len(s), maxCryptSalt)]
	t.Step(cryptRounds * (8 + len(p)/8))
	return prefix + s + "$" + cryptText(shaCrypt(name, []byte(p), []byte(s)))
}

func shaCrypt(name string, password, salt []byte) []byte {
	h := algorithm(name)()
	sum := func(parts ...[]byte) []byte {
		h.Reset()
		for _, part := range parts {
			h.Write(part)
		}
		return h.Sum(nil)
	}
	stretch := func(b []byte, n int) []byte { return bytes.Repeat(b, n/len(b)+1)[:n] }
	pick := func(first bool, a, b []byte) []byte {
		if first {
			return a
		}
		return b
	}
	alternate := sum(password, salt, password)
	parts := [][]byte{password, salt, stretch(alternate, len(password))}
	for n := len(password); n > 0; n >>= 1 {
		parts = append(parts, pick(n&1 == 1, alternate, password))
	}
	result := sum(parts...)
	p := stretch(sum(bytes.Repeat(password, len(password))), len(password))
	s := stretch(sum(bytes.Repeat(salt, 16+int(result[0]))), len(salt))
	for i := range cryptRounds {
		result = sum(pick(i%2 == 1, p, result), pick(i%3 != 0, s, nil), pick(i%7 != 0, p, nil), pick(i%2 == 1, result, p))
	}
	return result
}

// cryptText writes one byte from each third of the sum at a time, in an order that turns one way for SHA-512 and the
// other for SHA-256, and then the bytes that are left.
func cryptText(sum []byte) string {
	var out []byte
	write := func(n, digits int) {
		for ; digits > 0; n, digits = n>>6, digits-1 {
			out = append(out, cryptAlphabet[n&63])
		}
	}
	third, turn := len(sum)/3, len(sum)%3
	for i := range third {
		n := 0
		for j := range 3 {
			n = n<<8 | int(sum[i+(i*turn+j)%3*third])
		}
		write(n, 4)
	}
	n := 0
	for i, b := range sum[3*third:] {
		n |= int(b) << (8 * i)
	}
	write(n, turn+1)
	return string(out)
}
