package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"strconv"
	"testing"

	"strait/internal/value"
)

func listOf(n int, item string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0xdd}, uint32(n)), bytes.Repeat([]byte(item), n)...)
}

func constantOf(packed []byte) []byte {
	pair := append([]byte("\x92\xa0"), packed...)
	return append(append(binary.BigEndian.AppendUint32([]byte{0xc9}, uint32(len(pair))), extConstant), pair...)
}

func TestNoShapeOutweighsItsWeight(t *testing.T) {
	const n = 30_000
	wide := &value.Map{}
	for i := range n {
		wide.Set(strconv.Itoa(i), int64(1000+i))
	}
	for name, packed := range map[string][]byte{
		"empty maps":     listOf(n, "\x80"),
		"maps of one":    listOf(n, "\x81\x01\x80"),
		"indexed maps":   listOf(n/8, "\x89\x01\x80\x02\x80\x03\x80\x04\x80\x05\x80\x06\x80\x07\x80\x08\x80\x09\x80"),
		"lists":          listOf(n, "\x91\x90"),
		"a wide map":     Marshal(wide),
		"a tuple as key": listOf(100, "\x81\x91\xc5\x0f\x00"+string(make([]byte, 0xf00))+"\xc0"),
		"in a constant":  constantOf(listOf(n, "\x80")),
		"text":           Marshal(string(make([]byte, 1<<20))),
	} {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		v, err := Unmarshal(packed)
		runtime.GC()
		runtime.ReadMemStats(&after)
		runtime.KeepAlive(v)
		took, weight := int64(after.HeapAlloc)-int64(before.HeapAlloc), Weigh(packed)
		if err != nil || took > weight || weight > MostWeight*int64(len(packed)) {
			t.Errorf("%s: %d bytes weigh %d, and took %d: %v", name, len(packed), weight, took, err)
		}
	}
}

func TestAFrameHoldsFewValuesInTheClear(t *testing.T) {
	read := func(load []byte) error {
		_, _, err := NewFrames(reading(frameOf("clear", Packed(load))), Limits{}).Read()
		return err
	}
	if err := read(listOf(2000, "\x80")); err != nil {
		t.Errorf("under the limit: %v", err)
	}
	for name, load := range map[string][]byte{"listed": listOf(2049, "\x80"), "in a constant": constantOf(listOf(2049, "\x80"))} {
		if err := read(load); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
