package pure

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"strait/internal/jinja/py"
)

var randomFilters = []*py.Func{
	py.NewFunc("random_hash(size=9999999999, hash_type=None)", randomHash),
	py.NewFunc("rand_str(size=9999999999, hash_type=None)", randomHash),
	py.NewFunc("random_sample(value, size, seed=None)", randomSample),
	py.NewFunc("random_shuffle(value, seed=None)", randomShuffle),
	py.NewFunc("random_str(size=32)", func(t *py.Thread, a py.Args) any {
		t.AllocEach(count(a, 0), 3)
		t.Unrepeatable = true
		data := make([]byte, a.Int(0))
		_, _ = rand.Read(data) // it never fails
		return base64.StdEncoding.EncodeToString(data)[:len(data)]
	}),
	py.NewFunc("gen_mac(prefix='AC:DE:48')", func(t *py.Thread, a py.Args) any {
		below := chance(t, nil)
		return paid(t, fmt.Sprintf("%s:%02X:%02X:%02X", t.Str(a.At(0)), below(256), below(256), below(256)))
	}),
}

var randomFunctions = []*py.Func{
	py.NewFunc("test.random_hash(size=9999999999, hash_type='sha256')", randomHash),
	py.NewFunc("test.rand_str(size=9999999999, hash_type='sha256')", randomHash),
	py.NewFunc("random.sample(value, size, seed=None)", randomSample),
	py.NewFunc("random.shuffle(value, seed=None)", randomShuffle),
	py.NewFunc("random.rand_int(start=1, end=10, seed=None)", func(t *py.Thread, a py.Args) any {
		return int64(a.Int(0)) + RandomBelow(t, a.At(2), a.Int(1)-a.Int(0)+1)
	}),
	py.NewFunc("random.get_str(length=20, chars=None, lowercase=True, uppercase=True, digits=True, punctuation=True, "+
		"whitespace=False, printable=False)", password),
	py.NewFunc("random.shadow_hash(crypt_salt=None, password=None, algorithm='sha512')", func(t *py.Thread, a py.Args) any {
		return shadowHash(t, a.At(1), a.At(0), a.Str(2))
	}),
	py.NewFunc("shadow.gen_password(password, crypt_salt=None, algorithm='sha512')", func(t *py.Thread, a py.Args) any {
		return shadowHash(t, a.At(0), a.At(1), a.Str(2))
	}),
}

// RandomBelow returns a number from 0 up to n. With a seed other than nil, it is the one that Python draws.
func RandomBelow(t *py.Thread, seed any, n int) int64 { return int64(chance(t, seed)(n)) }

// chance returns a source of numbers below a bound: Python's for a seed, and else one that is fit for secrets.
func chance(t *py.Thread, seed any) func(n int) int {
	word := func() uint32 {
		var b [4]byte
		_, _ = rand.Read(b[:]) // it never fails
		return binary.BigEndian.Uint32(b[:])
	}
	if seed == nil {
		t.Unrepeatable = true
	} else {
		word = newTwister(t, seed).next
	}
	return func(n int) int {
		if t.Step(1); n <= 0 {
			py.Raise("there is nothing to choose from at random")
		}
		return below(n, word)
	}
}

func randomHash(t *py.Thread, a py.Args) any {
	name := "md5"
	if t.Truth(a.At(1)) {
		name = a.Str(1)
	}
	return digest(t, name, strconv.Itoa(chance(t, nil)(a.Int(0)+1)))
}

func randomSample(t *py.Thread, a py.Args) any { return sample(t, a.At(0), count(a, 1), a.At(2)) }

func randomShuffle(t *py.Thread, a py.Args) any { return sample(t, a.At(0), t.Len(a.At(0)), a.At(1)) }

// sample must draw as Python's does, so that a seed picks the same items as before. From few items it draws without
// putting back; from many, it draws again after a repeat.
func sample(t *py.Thread, from any, size int, seed any) any {
	if seed != nil {
		seed = digest(t, "sha512", Data(seed))
	}
	pool, below := t.Items(from), chance(t, seed)
	if size > len(pool) {
		py.Raise("cannot sample %d items from %d", size, len(pool))
	}
	few := 21.0
	if size > 5 {
		few += math.Pow(4, math.Ceil(math.Log(float64(size*3))/math.Log(4)))
	}
	var chosen []any
	taken := map[int]bool{}
	for len(chosen) < size {
		if float64(len(pool)) <= few {
			left := len(pool) - len(chosen)
			i := below(left)
			chosen, pool[i] = t.Append(chosen, pool[i]), pool[left-1]
		} else if i := below(len(pool)); !taken[i] {
			chosen, taken[i] = t.Append(chosen, pool[i]), true
		}
	}
	return py.NewList(chosen...)
}

func password(t *py.Thread, a py.Args) any {
	const lower, upper = "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	var alphabet []rune
	if t.Truth(a.At(1)) && !t.Truth(a.At(7)) {
		alphabet = []rune(paid(t, a.Str(1)))
	} else {
		for i, class := range []string{lower, upper, "0123456789", "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", " \t\n\r\v\f"} {
			if t.Truth(a.At(2+i)) || t.Truth(a.At(7)) {
				alphabet = append(alphabet, []rune(class)...)
			}
		}
	}
	n, _ := t.ToInt(a.At(0), 10)
	length, ok := py.AsInt(n)
	if !ok {
		a.Refuse(0, "an integer")
	}
	return randomText(t, alphabet, int(length))
}

func randomText(t *py.Thread, alphabet []rune, length int) string {
	b, below := t.NewBuilder(), chance(t, nil)
	for range length {
		b.AddRune(alphabet[below(len(alphabet))])
	}
	return b.String()
}
