package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"strings"

	"strait/internal/textfile"
)

// A JSONError is the error of [ParseJSON].
type JSONError struct {
	Line int // from 1
	Err  error
}

func (e *JSONError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *JSONError) Unwrap() error { return e.Err }

// ParseJSON reads one JSON document, keeping the order of keys and telling integers from floats.
func ParseJSON(text []byte) (any, error) {
	d := json.NewDecoder(bytes.NewReader(textfile.Decode(text)))
	d.UseNumber()
	v, err := readJSON(d, 0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err == nil {
		if _, end := d.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("more text follows the value")
		}
	}
	if err != nil {
		return nil, &JSONError{1 + bytes.Count(text[:d.InputOffset()], []byte("\n")), fmt.Errorf("bad JSON: %w", err)}
	}
	return v, nil
}

func readJSON(d *json.Decoder, depth int) (any, error) {
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	if number, ok := token.(json.Number); ok {
		return parseNumber(string(number))
	}
	if _, ok := token.(json.Delim); !ok {
		return token, nil
	}
	if depth >= MaxDepth {
		return nil, fmt.Errorf("nested more than %d deep", MaxDepth)
	}
	items := []any{} // of an object, the keys and values in turn
	for d.More() {
		item, err := readJSON(d, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := d.Token(); err != nil {
		return nil, err
	}
	if token == json.Delim('{') {
		return MapOf(items...), nil
	}
	return items, nil
}

// Reading an integer takes time in the square of its length, so Python refuses those longer than this, and so do we.
const maxDigits = 4300

func parseNumber(text string) (any, error) {
	if strings.ContainsAny(text, ".eE") {
		return strconv.ParseFloat(text, 64)
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, nil
	}
	if len(text) > maxDigits {
		return nil, fmt.Errorf("an integer has more than %d digits", maxDigits)
	}
	n, _ := new(big.Int).SetString(text, 10)
	return n, nil
}

// JSON returns v as compact JSON that any reader accepts. What JSON lacks becomes a string: bytes, keys that are not
// text, and floats that are not finite.
func JSON(v any) []byte { return appendJSON(nil, v) }

func appendJSON(b []byte, v any) []byte {
	switch v := plain(v).(type) {
	case nil:
		return append(b, "null"...)
	case bool:
		return strconv.AppendBool(b, v)
	case int64, *big.Int:
		return appendRepr(b, v)
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return appendJSON(b, Repr(v))
		}
		return appendFloat(b, v)
	case []byte:
		return appendJSON(b, string(v))
	case []any:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendJSON(b, item)
		}
		return append(b, ']')
	case *Map:
		b = append(b, '{')
		separator := ""
		for key, item := range v.All() {
			b = appendJSONKey(append(b, separator...), key)
			b, separator = appendJSON(b, item), ","
		}
		return append(b, '}')
	default:
		out := bytes.NewBuffer(b)
		e := json.NewEncoder(out)
		e.SetEscapeHTML(false)
		_ = e.Encode(Str(v)) // a string always encodes
		return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
	}
}

func appendJSONKey(b []byte, key any) []byte {
	if _, ok := key.(string); !ok {
		key = strings.Trim(string(JSON(key)), `"`)
	}
	return append(appendJSON(b, key), ':')
}

// MarshalJSON lets a Map be a field of a struct that encoding/json writes.
func (m *Map) MarshalJSON() ([]byte, error) { return JSON(m), nil }

// UnmarshalJSON lets a Map be a field of a struct that encoding/json reads.
func (m *Map) UnmarshalJSON(text []byte) error {
	v, err := ParseJSON(text)
	if err != nil {
		return err
	}
	parsed, ok := v.(*Map)
	if !ok {
		return errors.New("expected a JSON object")
	}
	*m = *parsed
	return nil
}
