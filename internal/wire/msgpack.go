// Package wire speaks Salt's wire formats: msgpack as minions pack it, the encrypted box that carries every request
// and job, and the two transports, tcp and ZeroMQ.
//
//	key, _ := wire.ParseKey(text)
//	box := key.Seal("", value.MapOf("cmd", "_file_envs"))
//	err := wire.NewFrames(conn, wire.Limits{}).Write(head, value.MapOf("enc", "aes", "load", box))
//
// It knows no commands and no RSA: package auth has the sign-in.
package wire

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/spare"
	"strait/internal/value"
)

const (
	// maxValues bounds the values in one message, since each byte of msgpack can become 32 of memory.
	maxValues = 4 << 20
	// maxLoadValues bounds those in a minion's load. It leaves room for the fields that a master adds to what it stores.
	maxLoadValues = 4_000_000
	// maxTuple bounds the bytes of a key that is a tuple.
	maxTuple = 4 << 10

	// usualSize is enough for most messages, apart from their boxes and chunks.
	usualSize = 768
	// maxCopied is the size up to which Marshal packs into a spare buffer, and copies out just what was needed.
	maxCopied = 64 << 10
)

// Salt's msgpack extensions.
const (
	extTime     = 78 // text, in timeLayout
	extConstant = 79 // a packed [name, value]
	timeLayout  = "20060102T15:04:05.000000"
)

var errTooDeep = fmt.Errorf("nested more than %d deep", value.MaxDepth)

// Packed is a value that is msgpack already. Marshal copies it as it is.
type Packed []byte

// Marshal packs a value, byte for byte as Python's msgpack does, so that a signed load can be packed again to check it.
func Marshal(v any) []byte {
	size := usualSize + sizeHint(v)
	if size > maxCopied {
		return appendValue(make([]byte, 0, size), v)
	}
	b := appendValue(spare.Take(size), v)
	if len(b) > maxCopied {
		return b
	}
	defer spare.Return(b)
	return slices.Clone(b)
}

func appendValue(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return msgp.AppendNil(b)
	case Packed:
		return append(b, v...)
	case bool:
		return msgp.AppendBool(b, v)
	case int:
		return appendValue(b, int64(v))
	case int64:
		if v >= 0 {
			return msgp.AppendUint64(b, uint64(v))
		}
		return msgp.AppendInt64(b, v)
	case *big.Int:
		if v.IsUint64() {
			return msgp.AppendUint64(b, v.Uint64())
		}
		return msgp.AppendString(b, v.String())
	case float64:
		return msgp.AppendFloat64(b, v)
	case string:
		if !utf8.ValidString(v) {
			return msgp.AppendBytes(b, []byte(v))
		}
		return msgp.AppendString(b, v)
	case []byte:
		return msgp.AppendBytes(b, v)
	case []string:
		return appendList(b, v)
	case []any:
		return appendList(b, v)
	case *value.Map:
		b = msgp.AppendMapHeader(b, uint32(v.Len()))
		for key, item := range v.All() {
			b = appendValue(appendValue(b, key), item)
		}
		return b
	}
	panic(fmt.Sprintf("wire: a %T is not a value", v))
}

func appendList[T any](b []byte, list []T) []byte {
	b = msgp.AppendArrayHeader(b, uint32(len(list)))
	for _, item := range list {
		b = appendValue(b, item)
	}
	return b
}

// Unmarshal unpacks one value. Minions pack bytes as str, so a str that is not UTF-8 becomes []byte. The result may
// share memory with b.
func Unmarshal(b []byte) (any, error) { return unmarshal(b, maxValues) }

func unmarshal(b []byte, limit int) (any, error) {
	d := decoder{rest: b, limit: limit}
	v, err := d.value(0)
	if err == nil && len(d.rest) > 0 {
		err = errors.New("more bytes follow the value")
	}
	if err != nil {
		return nil, fmt.Errorf("bad msgpack: %w", err)
	}
	return v, nil
}

// UnmarshalMap unpacks a value that must be a map.
func UnmarshalMap(b []byte) (*value.Map, error) { return unmarshalMap(b, maxValues) }

// UnmarshalLoad is UnmarshalMap for what a minion has sent. What it takes can be read again with some fields added.
func UnmarshalLoad(b []byte) (*value.Map, error) { return unmarshalMap(b, maxLoadValues) }

func unmarshalMap(b []byte, limit int) (*value.Map, error) {
	v, err := unmarshal(b, limit)
	if err != nil {
		return nil, err
	}
	m, ok := v.(*value.Map)
	if !ok {
		return nil, errors.New("bad msgpack: expected a map")
	}
	return m, nil
}

// UnmarshalKeys unpacks only those keys of a map that keep accepts, and skips the others without building them.
// The key that keep is given is part of b, and is not to be held on to.
func UnmarshalKeys(b []byte, keep func(key string) bool) (*value.Map, error) {
	d, m := decoder{rest: b, limit: maxValues}, &value.Map{}
	n, err := read(&d, msgp.ReadMapHeaderBytes)
	for ; err == nil && n > 0; n-- {
		if text, rest, notText := msgp.ReadMapKeyZC(d.rest); notText == nil && !keep(msgp.UnsafeString(text)) {
			d.rest, err = msgp.Skip(rest)
			continue
		}
		var key, item any
		if key, err = d.value(1); err != nil {
			break
		}
		if name, ok := key.(string); !ok {
			d.rest, err = msgp.Skip(d.rest)
		} else if item, err = d.value(1); err == nil {
			m.Set(name, item)
		}
	}
	return m, err
}

// words are the strings that most messages are made of. Unpacking one takes no memory.
var words = func() map[string]any {
	words := map[string]any{}
	for word := range strings.FieldsSeq(`head body mid enc aes load version id enc_algo sig_algo OAEP-SHA1 PKCS1v15-SHA1
		cmd tok nonce ts path saltenv base loc _file_hash _serve_file _return jid fun fun_args return retcode success user out _stamp`) {
		words[word] = word
	}
	return words
}()

type decoder struct {
	rest   []byte
	values int // announced so far
	limit  int // of those
}

func (d *decoder) value(depth int) (any, error) {
	if len(d.rest) == 0 {
		return nil, msgp.ErrShortBytes
	}
	if isExtension(d.rest[0]) {
		return d.extension(depth)
	}
	switch msgp.NextType(d.rest) {
	case msgp.NilType:
		d.rest = d.rest[1:]
		return nil, nil
	case msgp.BoolType:
		return read(d, msgp.ReadBoolBytes)
	case msgp.IntType:
		return read(d, msgp.ReadInt64Bytes)
	case msgp.UintType:
		n, err := read(d, msgp.ReadUint64Bytes)
		if n > math.MaxInt64 {
			return new(big.Int).SetUint64(n), err
		}
		return int64(n), err
	case msgp.Float32Type, msgp.Float64Type:
		return read(d, msgp.ReadFloat64Bytes)
	case msgp.BinType:
		return read(d, msgp.ReadBytesZC)
	case msgp.StrType:
		text, err := read(d, msgp.ReadStringZC)
		return unpackText(text), err
	case msgp.ArrayType:
		return d.list(depth + 1)
	case msgp.MapType:
		return d.dict(depth + 1)
	default:
		return nil, fmt.Errorf("unknown type %#x", d.rest[0])
	}
}

func unpackText(text []byte) any {
	if len(text) < 16 {
		if word, ok := words[string(text)]; ok {
			return word
		}
	}
	if utf8.Valid(text) {
		return string(text)
	}
	return text
}

func read[T any](d *decoder, next func([]byte) (T, []byte, error)) (v T, err error) {
	v, d.rest, err = next(d.rest)
	return v, err
}

// announce checks the size that a list or map claims, before memory is set aside for it.
func (d *decoder) announce(values uint64, depth int) error {
	if values > uint64(len(d.rest)) {
		return msgp.ErrShortBytes
	}
	if d.values += int(values); d.values > d.limit {
		return fmt.Errorf("more than %d values", d.limit)
	}
	if depth > value.MaxDepth {
		return errTooDeep
	}
	return nil
}

func (d *decoder) list(depth int) (any, error) {
	n, err := read(d, msgp.ReadArrayHeaderBytes)
	if err != nil {
		return nil, err
	}
	if err := d.announce(uint64(n), depth); err != nil {
		return nil, err
	}
	list := make([]any, 0, min(n, 256))
	for range n {
		item, err := d.value(depth)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	return list, nil
}

func (d *decoder) dict(depth int) (any, error) {
	n, err := read(d, msgp.ReadMapHeaderBytes)
	if err != nil {
		return nil, err
	}
	if err := d.announce(2*uint64(n), depth); err != nil {
		return nil, err
	}
	m := value.NewMap(int(min(n, 256)))
	for range n {
		key, err := d.key(depth)
		if err != nil {
			return nil, err
		}
		item, err := d.value(depth)
		if err != nil {
			return nil, err
		}
		m.Set(key, item)
	}
	return m, nil
}

// key turns a tuple into its text. As in Python, no map can be part of a key: its own keys would be quoted again, and
// so double in size at each level.
func (d *decoder) key(depth int) (any, error) {
	before := len(d.rest)
	key, err := d.value(depth)
	if err != nil || value.IsKey(key) {
		return key, err
	}
	if raw, ok := key.([]byte); ok {
		return string(raw), nil
	}
	if before-len(d.rest) > maxTuple || holdsMap(key) {
		return nil, fmt.Errorf("a key holds a map, or is a list of more than %d bytes", maxTuple)
	}
	return value.Repr(key), nil
}

func holdsMap(v any) bool {
	_, isMap := v.(*value.Map)
	list, _ := v.([]any)
	return isMap || slices.ContainsFunc(list, holdsMap)
}

func isExtension(lead byte) bool { return 0xc7 <= lead && lead <= 0xc9 || 0xd4 <= lead && lead <= 0xd8 }

// extension turns a time into the text that Python prints for it, and a constant into its value.
func (d *decoder) extension(depth int) (any, error) {
	size := headerSize(d.rest[0])
	if len(d.rest) < size {
		return nil, msgp.ErrShortBytes
	}
	length, _ := measure(d.rest[:size])
	if uint64(len(d.rest)-size) < length {
		return nil, msgp.ErrShortBytes
	}
	kind, data := d.rest[size-1], d.rest[size:size+int(length)]
	rest := d.rest[size+len(data):]
	defer func() { d.rest = rest }()
	switch kind {
	case extTime:
		t, err := time.Parse(timeLayout, string(data))
		return t.Format("2006-01-02 15:04:05.999999"), err
	case extConstant:
		d.rest = data
		v, err := d.list(depth + 1)
		if pair, _ := v.([]any); len(pair) == 2 {
			return pair[1], nil
		}
		return nil, errors.Join(errors.New("bad constant"), err)
	}
	return data, nil
}

// sizeHint returns the size of the byte strings at the top of v, which is where boxes and file chunks are, so that
// a buffer can be made large enough for them at once.
func sizeHint(v any) (size int) {
	switch v := v.(type) {
	case []byte:
		return len(v)
	case Packed:
		return len(v)
	case *value.Map:
		for key, item := range v.All() {
			if _, packed := item.(Packed); packed { // there may be thousands, as in an answer from the mine
				size += msgp.StringPrefixSize + len(value.Str(key))
			}
			if _, nested := item.(*value.Map); !nested {
				size += sizeHint(item)
			}
		}
	}
	return size
}
