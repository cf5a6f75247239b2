package store

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A large return is redacted, then compressed, then sealed. A compressed one is a Zstandard frame, whose first byte would
// be a whole number in msgpack, and so starts no map.
const (
	frameMagic = "\x28\xb5\x2f\xfd"
	// Only returns between these sizes are compressed. The upper one bounds what a value from an edited backup unpacks to.
	minCompressed = 1 << 10
	maxCompressed = 128 << 20
)

// Neither fails with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxCompressed))
		return d
	})
)

// packReturn returns a return as it is to be sealed. It is slow enough to be called before an update, and not in one.
func packReturn(result []byte) []byte {
	result = Redacted(result)
	if len(result) < minCompressed || len(result) > maxCompressed {
		return result
	}
	if frame := compressor().EncodeAll(result, nil); len(frame) < len(result) {
		return frame
	}
	return result
}

// unpackReturn returns the msgpack of a return that has been opened.
func unpackReturn(opened []byte) ([]byte, error) {
	if !bytes.HasPrefix(opened, []byte(frameMagic)) {
		return opened, nil
	}
	result, err := decompressor().DecodeAll(opened, nil)
	if err != nil {
		return nil, fmt.Errorf("a stored return is damaged: %w", err)
	}
	return result, nil
}
