package yaml

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"strait/internal/notimplemented"
)

// Reading an integer takes time in the square of its length, so Python refuses those longer than this, and so do we.
const maxDigits = 4300

// The forms of https://yaml.org/type/, as far as PyYAML knows them: it wants a dot in a float and a sign on its
// exponent.
var (
	intForm   = regexp.MustCompile(`^[-+]?(0b[01_]+|0x[[:xdigit:]_]+|0[0-7_]*|[1-9][\d_]*(:[0-5]?\d)*)$`)
	floatForm = regexp.MustCompile(`^(([-+]?\d[\d_]*\.|\.\d)[\d_]*([eE][-+]\d+)?|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*|` +
		`[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$`)
	dateForm = regexp.MustCompile(`^\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)$`)
)

// resolve returns the tag that an unquoted scalar has by its looks.
func resolve(text string) string {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return "!!null"
	case "yes", "Yes", "YES", "no", "No", "NO", "true", "True", "TRUE", "false", "False", "FALSE", "on", "On", "ON", "off", "Off", "OFF":
		return "!!bool"
	case "<<":
		return "!!merge"
	case "=":
		return "!!value"
	}
	switch {
	case strings.IndexByte("0123456789+-.", text[0]) < 0, strings.Count(text, ".") > 1:
		return "!!str"
	case intForm.MatchString(text):
		return "!!int"
	case floatForm.MatchString(text):
		return "!!float"
	case dateForm.MatchString(text):
		return "!!timestamp"
	}
	return "!!str"
}

func scalar(text, tag string, plain bool) (any, error) {
	if plain && text != "" && '1' <= text[0] && text[0] <= '9' { // most numbers need no pattern and no big.Int
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n, nil
		}
	}
	if plain {
		tag = resolve(text)
	}
	switch tag {
	case "", "!!str", "!!timestamp", "!!python/unicode":
		return text, nil
	case "!!null":
		return nil, nil
	case "!!bool":
		switch strings.ToLower(text) {
		case "yes", "true", "on":
			return true, nil
		case "no", "false", "off":
			return false, nil
		}
		return nil, errors.New("a !!bool must be true, false, yes, no, on or off")
	case "!!int":
		return parseInt(text)
	case "!!float":
		return parseFloat(text)
	case "!!binary":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
		if err != nil {
			return nil, fmt.Errorf("bad !!binary: %w", err)
		}
		return data, nil
	case "!!merge", "!!value":
		return nil, fmt.Errorf("a bare %.10s has a meaning of its own in YAML; put it in quotes", text)
	}
	return nil, notimplemented.Errorf("the tag %s is not supported here", tag)
}

func cutSign(text string) (rest string, negative bool) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return rest, true
	}
	return strings.TrimPrefix(text, "+"), false
}

func parseInt(text string) (any, error) {
	if len(text) > maxDigits {
		return nil, fmt.Errorf("an integer has more than %d digits", maxDigits)
	}
	// Salt drops leading zeros, so that the mode 0644 is 644. After a sign they still mean octal.
	if strings.HasPrefix(text, "0") && !strings.HasPrefix(text, "0b") && !strings.HasPrefix(text, "0x") {
		if text = strings.TrimLeft(text, "0"); text == "" {
			return int64(0), nil
		}
	}
	digits, negative := cutSign(strings.ReplaceAll(text, "_", ""))
	n := new(big.Int)
	for part := range strings.SplitSeq(digits, ":") {
		base := 0 // by prefix
		if len(part) < len(digits) {
			base = 10
		}
		place, ok := new(big.Int).SetString(part, base)
		if !ok {
			return nil, errors.New("not a valid integer; put it in quotes if it is text")
		}
		n.Add(n.Mul(n, big.NewInt(60)), place)
	}
	if negative {
		n.Neg(n)
	}
	if n.IsInt64() {
		return n.Int64(), nil
	}
	return n, nil
}

func parseFloat(text string) (any, error) {
	digits, negative := cutSign(strings.ToLower(strings.ReplaceAll(text, "_", "")))
	if digits == ".inf" || digits == ".nan" {
		digits = digits[1:]
	}
	sum, scale := 0.0, 1.0
	for _, part := range slices.Backward(strings.Split(digits, ":")) {
		place, err := strconv.ParseFloat(part, 64)
		if err != nil && !math.IsInf(place, 0) {
			return nil, errors.New("not a valid float; put it in quotes if it is text")
		}
		sum, scale = sum+float64(place*scale), scale*60
	}
	if negative {
		sum = -sum
	}
	return sum, nil
}
