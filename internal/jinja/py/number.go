package py

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// IsNumber reports whether v is a bool, an integer or a float.
func IsNumber(v any) bool {
	switch v.(type) {
	case bool, int64, *big.Int, float64:
		return true
	}
	return false
}

// asBig returns a bool or an integer of any size. The result must not be changed.
func asBig(v any) (*big.Int, bool) {
	if n, ok := AsInt(v); ok {
		return big.NewInt(n), true
	}
	n, ok := v.(*big.Int)
	return n, ok
}

// asFloat returns a number as a float.
func asFloat(v any) float64 {
	if n, ok := AsInt(v); ok {
		return float64(n)
	}
	if n, ok := v.(*big.Int); ok {
		f, _ := new(big.Float).SetInt(n).Float64()
		if math.IsInf(f, 0) {
			Raise("int too large to convert to float")
		}
		return f
	}
	f, _ := v.(float64)
	return f
}

// exact returns a finite number without loss.
func exact(v any) *big.Rat {
	if n, ok := asBig(v); ok {
		return new(big.Rat).SetInt(n)
	}
	return new(big.Rat).SetFloat64(asFloat(v))
}

func isFinite(f float64) bool { return !math.IsInf(f, 0) && !math.IsNaN(f) }

// floatToInt drops f's fraction.
func floatToInt(f float64) any {
	if !isFinite(f) {
		Raise("cannot convert float %v to integer", f)
	}
	if math.Abs(f) < 1<<63 {
		return int64(f)
	}
	n, _ := big.NewFloat(f).Int(nil)
	return Int(n)
}

// numeral returns the text of a number as int and float read it: trimmed, and with the digits of every script.
func (t *Thread) numeral(v any) (string, bool) {
	s, ok := AsString(v)
	if b, isBytes := v.(Bytes); isBytes {
		s, ok = string(b), isASCII(string(b))
	}
	t.Step(len(s)) // it may meet a pattern
	return strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII || !unicode.IsDigit(r) {
			return r
		}
		zero := r // digits come in runs of whole tens
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}, strings.TrimFunc(s, unicode.IsSpace)), ok
}

// ToInt returns Python's int(v), and whether v can be converted. The base, which may be 0, applies to text only.
func (t *Thread) ToInt(v any, base int) (any, bool) {
	if f, ok := Defined(v).(float64); ok {
		if math.IsNaN(f) {
			return nil, false
		}
		return floatToInt(f), true
	}
	if n, ok := asBig(v); ok {
		return Int(n), true
	}
	s, ok := t.numeral(v)
	if !ok || base < 0 || base == 1 || base > 36 {
		return nil, false
	}
	sign := ""
	if strings.HasPrefix(s, "-") || strings.HasPrefix(s, "+") {
		sign, s = s[:1], s[1:]
	}
	if len(s) > 2 && s[0] == '0' {
		if i := strings.IndexByte("box", s[1]|0x20); i >= 0 {
			if named := [...]int{2, 8, 16}[i]; base == 0 || base == named {
				base, s = named, strings.TrimPrefix(s[2:], "_")
			}
		}
	}
	digits := strings.ReplaceAll(s, "_", "")
	switch {
	case strings.ContainsAny(s, "+-"), strings.Contains("_"+s+"_", "__"):
		return nil, false
	case base == 0 && s[0] == '0' && strings.Trim(digits, "0") != "":
		return nil, false
	case len(digits) > maxIntDigits:
		Raise("%w: an integer has more than %d digits", ErrLimit, maxIntDigits)
	case base == 0:
		base = 10
	}
	if n, err := strconv.ParseInt(sign+digits, base, 64); err == nil {
		return n, true
	}
	t.Alloc(len(digits))
	n, ok := new(big.Int).SetString(sign+digits, base)
	if !ok {
		return nil, false
	}
	return Int(n), true
}

var floatText = regexp.MustCompile(`^(?i)[+-]?(nan|inf|infinity|(\d(_?\d)*\.?|(\d(_?\d)*)?\.\d(_?\d)*)(e[+-]?\d(_?\d)*)?)$`)

// ToFloat returns Python's float(v), and whether v can be converted.
func (t *Thread) ToFloat(v any) (float64, bool) {
	if IsNumber(Defined(v)) {
		return asFloat(v), true
	}
	s, ok := t.numeral(v)
	if !ok || !floatText.MatchString(s) {
		return 0, false
	}
	if strings.HasSuffix(strings.ToLower(s), "nan") { // Go takes no sign before it
		return math.NaN(), true
	}
	f, _ := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64) // out of range is infinity, as in Python
	return f, true
}

// Round returns Python's round(v, digits): the nearest multiple of a power of ten, the even one of two, as v's type.
func (t *Thread) Round(v any, digits int) any {
	if !IsNumber(Defined(v)) {
		Raise("'%s' object cannot be rounded", TypeName(v))
	}
	const decimals = 400 // more than a float has on either side of its point
	f, isFloat := v.(float64)
	switch {
	case !isFloat && digits >= 0:
		return t.Unary("+", v)
	case isFloat && (!isFinite(f) || digits > decimals):
		return f
	case isFloat:
		digits = max(digits, -decimals)
	default:
		digits = max(digits, -maxIntBits) // whose power is too large too
	}
	t.Step(20)
	power, _ := asBig(t.Binary("**", int64(10), int64(max(digits, -digits))))
	unit := new(big.Rat).SetInt(power)
	if digits > 0 {
		unit.Inv(unit)
	}
	x := exact(v)
	t.Step(words(x.Num()) * words(power))
	x.Quo(x, unit)
	n, rest := new(big.Int).DivMod(x.Num(), x.Denom(), new(big.Int))
	if c := rest.Lsh(rest, 1).Cmp(x.Denom()); c > 0 || c == 0 && n.Bit(0) == 1 {
		n.Add(n, big.NewInt(1))
	}
	x.Mul(x.SetInt(n), unit)
	if !isFloat {
		return t.bigResult(x.Num())
	}
	rounded, _ := x.Float64()
	return math.Copysign(checkOverflow(rounded), f)
}

func checkOverflow(f float64) float64 {
	if math.IsInf(f, 0) {
		Raise("the result is too large for a float")
	}
	return f
}
