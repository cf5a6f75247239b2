package wire

import "github.com/tinylib/msgp/msgp"

// Field returns the value of a key, without unpacking anything. It is nil unless p is a map that has the key.
func (p Packed) Field(key string) Packed {
	n, rest, err := msgp.ReadMapHeaderBytes(p)
	for ; err == nil && n > 0 && len(rest) > 0; n-- {
		name, _, notText := msgp.ReadMapKeyZC(rest)
		var item Packed
		_, rest = cutValue(rest)
		if item, rest = cutValue(rest); notText == nil && string(name) == key {
			return item
		}
	}
	return nil
}

// cutValue splits b after its first value, however deep that is. Both parts are nil if b ends too soon.
func cutValue(b []byte) (first, rest []byte) {
	rest = b
	for due := uint64(1); due > 0; due-- {
		if len(rest) == 0 || len(rest) < headerSize(rest[0]) {
			return nil, nil
		}
		header := rest[:headerSize(rest[0])]
		length, children := measure(header)
		if length > uint64(len(rest)-len(header)) {
			return nil, nil
		}
		rest, due = rest[len(header)+int(length):], due+children
	}
	return b[:len(b)-len(rest)], rest
}
