package pyworker

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"strait/internal/value"
	"strait/internal/wire"
)

func framed(pairs ...any) []byte {
	var b bytes.Buffer
	_ = send(&b, value.MapOf(pairs...))
	return b.Bytes()
}

func TestOnlyAReplyToTheCallIsTaken(t *testing.T) {
	for name, data := range map[string][]byte{
		"another call's":    framed("id", 2, "value", 1),
		"no id":             framed("value", 1, "x", 1),
		"an id as text":     framed("id", "1", "value", 1),
		"no value":          framed("id", 1),
		"both":              framed("id", 1, "value", 1, "error", value.MapOf()),
		"an error as text":  framed("id", 1, "error", "failed"),
		"not a map":         {0, 0, 0, 1, 1},
		"too long":          {0x7f, 0, 0, 0},
		"too many values":   framed("id", 1, "value", wire.Packed(append([]byte{0xdd, 2, 0, 0, 0}, bytes.Repeat([]byte{0x80}, 2<<24)...))),
		"too deeply nested": framed("id", 1, "value", wire.Packed(append(bytes.Repeat([]byte{0x91}, 1000), 1))),
	} {
		if _, _, err := readReply(bytes.NewReader(data), 1); !errors.Is(err, errNonsense) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if got, raised, err := readReply(bytes.NewReader(framed("id", 1, "value", nil)), 1); got != nil || raised != nil || err != nil {
		t.Errorf("None gave %v, %v, %v", got, raised, err)
	}
}

// A reply is a value that can be sent on, an exception of bounded size, or an error of a known kind.
func FuzzReadReply(f *testing.F) {
	f.Add(framed("id", 1, "value", value.MapOf("b", []any{1, 2.5, nil, []byte{0xff}}, "a", "text")))
	f.Add(framed("id", 1, "error", value.MapOf("type", "KeyError", "message", "'x'", "file", "a.py", "line", 3, "traceback", "…", "serial", 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		result, raised, err := readReply(bytes.NewReader(data), 1)
		switch {
		case err != nil:
			if result != nil || raised != nil || !errors.Is(err, errNonsense) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("got %v, %v, %v", result, raised, err)
			}
		case raised != nil:
			if result != nil || raised.Line < 0 || len(raised.Error()) > 128<<10 || new(callbacks).recall(raised.serial) != nil {
				t.Fatalf("got %v, %#v", result, raised)
			}
		default:
			again, _, err := readReply(bytes.NewReader(framed("id", 1, "value", result)), 1)
			if err != nil || !bytes.Equal(wire.Marshal(again), wire.Marshal(result)) {
				t.Fatalf("%s came back as %s, %v", value.Repr(result), value.Repr(again), err)
			}
		}
	})
}
