package py

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"strait/internal/notimplemented"
)

// codecs gives the encodings, by their names without punctuation, as the last character that each can hold.
var codecs = map[string]rune{
	"utf8": unicode.MaxRune, "u8": unicode.MaxRune,
	"ascii": unicode.MaxASCII, "usascii": unicode.MaxASCII,
	"latin1": unicode.MaxLatin1, "latin": unicode.MaxLatin1, "iso88591": unicode.MaxLatin1,
}

var codecPunctuation = strings.NewReplacer("-", "", "_", "", " ", "")

func (t *Thread) codecName(name string) string { return codecPunctuation.Replace(t.Lower(name)) }

func (t *Thread) codec(name string) rune {
	last, ok := codecs[t.codecName(name)]
	if !ok {
		Check(notimplemented.Errorf("the encoding %.40q is not implemented", name))
	}
	return last
}

// unconvertible returns what takes the place of a character that an encoding cannot hold.
func unconvertible(encoding, errors, replacement string) string {
	switch errors {
	case "ignore":
		return ""
	case "replace":
		return replacement
	case "strict":
		Raise("the text does not fit the encoding %.40q", encoding)
	}
	panic(exception{notimplemented.Errorf("the error handler %.40q is not implemented", errors)})
}

func (t *Thread) encode(s, encoding, errors string) Bytes {
	if t.codecName(encoding) == "utf16le" { // as PowerShell takes encoded commands
		t.AllocEach(len(s), 8)
		wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(s))) // fails only for other types
		return Bytes(wide)
	}
	last := t.codec(encoding)
	if last == unicode.MaxRune {
		return Bytes(s)
	}
	t.Alloc(len(s))
	var b []byte
	for _, r := range s {
		if r <= last {
			b = append(b, byte(r))
		} else {
			b = append(b, unconvertible(encoding, errors, "?")...)
		}
	}
	return Bytes(b)
}

func (t *Thread) decode(s, encoding, errors string) string {
	last := t.codec(encoding)
	if t.Scan(len(s)); isASCII(s) || last == unicode.MaxRune && utf8.ValidString(s) {
		return s
	}
	b := t.NewBuilder()
	for s != "" {
		t.Step(1)
		r, size := rune(s[0]), 1
		valid := r <= last
		if last == unicode.MaxRune {
			r, size = utf8.DecodeRuneInString(s)
			valid = r != utf8.RuneError || size > 1
			for !valid && size < len(s) && !utf8.FullRuneInString(s[:size+1]) {
				size++ // the start of a character that is cut short counts once
			}
		}
		if s = s[size:]; valid {
			b.AddRune(r)
		} else {
			b.Add(unconvertible(encoding, errors, "\ufffd"))
		}
	}
	return b.String()
}

var bytesMethods = methods{}

// addBytesMethods lends bytes the methods of str. While one runs, each byte that is plain data to bytes but not to
// str (all beyond ASCII, and the separators) is a private-use character, which has no case and is no space.
func addBytesMethods() {
	const private = 0xe000
	var widen func(t *Thread, v any) any
	widen = func(t *Thread, v any) any {
		switch x := v.(type) {
		case Bytes:
			b := t.NewBuilder()
			for _, c := range []byte(x) {
				if c >= utf8.RuneSelf || 0x1c <= c && c <= 0x1f {
					b.AddRune(private + rune(c))
				} else {
					b.AddRune(rune(c))
				}
			}
			return b.String()
		case string, Markup:
			Raise("a bytes-like object is required, not 'str'")
		case *List, Tuple:
			t.Enter()
			defer t.Leave()
			items := t.Items(v)
			for i, item := range items {
				items[i] = widen(t, item)
			}
			return like(v, items)
		}
		return v
	}
	narrow := func(s string) any {
		var b []byte
		for _, r := range s {
			b = append(b, byte(r))
		}
		return Bytes(b)
	}
	for name := range strings.FieldsSeq(`capitalize count endswith find index isalnum isalpha isascii isdigit islower
		isspace istitle isupper join lower lstrip partition removeprefix removesuffix replace rfind rindex rpartition
		rsplit rstrip split startswith strip swapcase title upper zfill`) {
		f := stringMethods[name]
		bytesMethods[name] = &Func{f.Signature, func(t *Thread, a Args) any {
			for i, v := range a.values {
				a.values[i] = widen(t, v)
			}
			return mapText(f.run(t, a), narrow)
		}}
	}
	addOn(bytesMethods, "decode(self, encoding='utf-8', errors='strict')", func(t *Thread, b Bytes, a Args) any {
		return t.decode(string(b), a.Str(1), a.Str(2))
	})
	addOn(bytesMethods, "hex(self)", func(t *Thread, b Bytes, _ Args) any {
		t.AllocEach(len(b), 2)
		return hex.EncodeToString([]byte(b))
	})
	bytesMethods.refuse("bytes", "center expandtabs fromhex ljust maketrans rjust splitlines translate")
}
