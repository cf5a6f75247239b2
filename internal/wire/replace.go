package wire

import "github.com/tinylib/msgp/msgp"

// ReplaceText returns a copy of well-formed msgpack in which replace has been applied to each string and byte string,
// keys included. It builds no values, so it needs no more memory than the copy.
func ReplaceText(packed []byte, replace func([]byte) []byte) []byte {
	out := make([]byte, 0, len(packed))
	for len(packed) > 0 && headerSize(packed[0]) <= len(packed) {
		header := packed[:headerSize(packed[0])]
		length, _ := measure(header)
		if length > uint64(len(packed)-len(header)) {
			break
		}
		end := len(header) + int(length)
		switch body := packed[len(header):end]; msgp.NextType(packed) {
		case msgp.StrType:
			out = msgp.AppendStringFromBytes(out, replace(body))
		case msgp.BinType:
			out = msgp.AppendBytes(out, replace(body))
		default:
			out = append(out, packed[:end]...)
		}
		packed = packed[end:]
	}
	return append(out, packed...) // what is cut short stays so
}
