package wire

// The most memory that msgpack takes once it has been unpacked, packed again and stored.
const (
	byteWeight  = 6
	valueWeight = 128

	// MostWeight is the most that Weigh gives for each byte.
	MostWeight = byteWeight + valueWeight
)

// Weigh returns the memory that it may take to handle packed. It builds nothing, so it can be asked first.
func Weigh(packed []byte) int64 {
	values := uint64(0)
	for rest := packed; len(rest) > 0 && len(rest) >= headerSize(rest[0]); {
		header := rest[:headerSize(rest[0])]
		length, _ := measure(header)
		values += 1 + hiddenValues(header, length)
		rest = rest[min(uint64(len(header))+length, uint64(len(rest))):]
	}
	// Unpacking fails beyond maxValues, and at a length that is greater than the bytes that remain.
	return byteWeight*int64(len(packed)) + valueWeight*int64(min(values, maxValues, uint64(len(packed))))
}

// hiddenValues returns how many values there can be within what follows a header. A constant is msgpack in its turn.
func hiddenValues(header []byte, length uint64) uint64 {
	if isExtension(header[0]) && header[len(header)-1] == extConstant {
		return length
	}
	return 0
}
