package pure

import (
	"crypto/hmac"
	"crypto/md5"  //nolint:gosec // Salt offers it
	"crypto/sha1" //nolint:gosec // Salt offers it
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
)

var hashFilters = []*py.Func{
	digestFunc("md5", "md5"), digestFunc("sha1", "sha1"), digestFunc("sha256", "sha256"), digestFunc("sha512", "sha512"),
	py.NewFunc("base64_encode(instr)", base64Encode),
	py.NewFunc("base64_decode(instr)", base64Decode),
	py.NewFunc("hmac(string, shared_secret, challenge_hmac)", hmacSignature),
	py.NewFunc("hmac_compute(string, shared_secret)", hmacCompute),
	py.NewFunc("uuid(val)", func(t *py.Thread, a py.Args) any {
		return uuid.NewSHA1(saltNamespace, []byte(scanned(t, Data(a.At(0))))).String()
	}),
}

var hashFunctions = []*py.Func{
	digestFunc("hashutil.md5_digest", "md5"),
	digestFunc("hashutil.sha256_digest", "sha256"),
	digestFunc("hashutil.sha512_digest", "sha512"),
	py.NewFunc("hashutil.digest(instr, checksum='md5')", func(t *py.Thread, a py.Args) any { return digest(t, a.Str(1), Data(a.At(0))) }),
	py.NewFunc("random.hash(value, algorithm='sha512')", func(t *py.Thread, a py.Args) any { return digest(t, a.Str(1), Data(a.At(0))) }),
	py.NewFunc("random.str_encode(value, encoder='base64')", func(t *py.Thread, a py.Args) any {
		if a.Str(1) != "base64" {
			a.Refuse(1, "'base64'")
		}
		return base64Encode(t, a)
	}),
	py.NewFunc("hashutil.base64_b64encode(instr)", base64Encode),
	py.NewFunc("hashutil.base64_b64decode(instr)", base64Decode),
	py.NewFunc("hashutil.base64_encodestring(instr)", func(t *py.Thread, a py.Args) any { return base64Lines(t, Data(a.At(0))) }),
	py.NewFunc("hashutil.base64_decodestring(instr)", base64Decode),
	py.NewFunc("hashutil.hmac_signature(string, shared_secret, challenge_hmac)", hmacSignature),
	py.NewFunc("hashutil.hmac_compute(string, shared_secret)", hmacCompute),
	py.NewFunc("hashutil.github_signature(string, shared_secret, challenge_hmac)", func(t *py.Thread, a py.Args) any {
		algorithm, challenge, _ := strings.Cut(a.Str(2), "=")
		return hex.EncodeToString(mac(t, a, algorithm)) == challenge
	}),
}

// saltNamespace is the one that Salt's uuid filter makes its version 5 UUIDs in.
var saltNamespace = uuid.MustParse("91633EBF-1C86-5E33-935A-28061F4B480E")

var algorithms = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
	"sha3_224": func() hash.Hash { return sha3.New224() }, "sha3_256": func() hash.Hash { return sha3.New256() },
	"sha3_384": func() hash.Hash { return sha3.New384() }, "sha3_512": func() hash.Hash { return sha3.New512() },
}

func algorithm(name string) func() hash.Hash {
	if algorithms[name] == nil {
		py.Check(notimplemented.Errorf("the hash %q is not supported", name))
	}
	return algorithms[name]
}

func digest(t *py.Thread, name, data string) string {
	h := algorithm(name)()
	h.Write([]byte(scanned(t, data)))
	return paid(t, hex.EncodeToString(h.Sum(nil)))
}

func digestFunc(name, algorithm string) *py.Func {
	return py.NewFunc(name+"(instr)", func(t *py.Thread, a py.Args) any { return digest(t, algorithm, Data(a.At(0))) })
}

func mac(t *py.Thread, a py.Args, name string) []byte {
	h := hmac.New(algorithm(name), []byte(scanned(t, Data(a.At(1)))))
	h.Write([]byte(scanned(t, Data(a.At(0)))))
	return h.Sum(nil)
}

func hmacCompute(t *py.Thread, a py.Args) any { return hex.EncodeToString(mac(t, a, "sha256")) }

func hmacSignature(t *py.Thread, a py.Args) any {
	return base64.StdEncoding.EncodeToString(mac(t, a, "sha256")) == Data(a.At(2))
}

func base64Encode(t *py.Thread, a py.Args) any {
	return paid(t, base64.StdEncoding.EncodeToString([]byte(Data(a.At(0)))))
}

func base64Lines(t *py.Thread, data string) string {
	b := t.NewBuilder()
	for line := range slices.Chunk([]byte(data), 57) {
		b.Add(base64.StdEncoding.EncodeToString(line) + "\n")
	}
	return b.String()
}

// base64Decode passes over what is not of the alphabet, as Python does, and gives text if it can.
func base64Decode(t *py.Thread, a py.Args) any {
	text := strings.Map(func(r rune) rune {
		if 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' || r == '+' || r == '/' || r == '=' {
			return r
		}
		return -1
	}, paid(t, Data(a.At(0))))
	digits := strings.TrimRight(text, "=")
	data, err := base64.RawStdEncoding.DecodeString(digits)
	if err != nil || len(text) < (len(digits)+3)/4*4 {
		py.Raise("the text is not base64, or lacks its padding")
	}
	if utf8.Valid(data) {
		return string(data)
	}
	return py.Bytes(data)
}
