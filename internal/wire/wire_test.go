package wire

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"math/big"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"strait/internal/value"
)

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// pipe is a connection with something to read, that keeps what is written.
type pipe struct {
	io.Reader
	bytes.Buffer
}

func (p *pipe) Read(b []byte) (int, error) { return p.Reader.Read(b) }

func reading(b []byte) *pipe { return &pipe{Reader: bytes.NewReader(b)} }

func TestMarshalTakesTheShortestForm(t *testing.T) {
	for want, v := range map[string]any{
		"c0": nil, "c3": true, "7f": int64(127), "cc80": int64(128), "cd0100": int64(256), "ff": int64(-1),
		"d0df": int64(-33), "cb3ff8000000000000": 1.5, "a161": "a", "c401ff": []byte{0xff},
		"cfffffffffffffffff":              new(big.Int).SetUint64(math.MaxUint64),
		"d920" + strings.Repeat("61", 32): strings.Repeat("a", 32),
		"82a17a0150" + "92c2a0":           value.MapOf("z", 1, 80, []any{false, ""}),
	} {
		if got := hex.EncodeToString(Marshal(v)); got != want {
			t.Errorf("Marshal(%v) = %s, want %s", v, got, want)
		}
		if got, err := Unmarshal(unhex(t, want)); err != nil || !value.Equal(got, v) {
			t.Errorf("Unmarshal(%s) = %v, %v; want %v", want, got, err, v)
		}
	}
}

func TestUnmarshalReadsWhatMinionsSend(t *testing.T) {
	for name, c := range map[string]struct {
		packed string
		want   any
	}{
		"bytes as a str": {"\xa2\xff\xfe", []byte{0xff, 0xfe}},
		"a time":         {"\xc7\x18\x4e20260102T03:04:05.000006", "2026-01-02 03:04:05.000006"},
		"a constant":     {"\x92\xd6\x4f\x92\xa1n\x07\x01", []any{int64(7), int64(1)}},
		"a tuple as key": {"\x81\x92\x01\x02\xc3", value.MapOf("[1, 2]", true)},
		"a float32":      {"\xca\x3f\xc0\x00\x00", 1.5},
	} {
		if got, err := Unmarshal([]byte(c.packed)); err != nil || !value.Equal(got, c.want) {
			t.Errorf("%s: got %#v, %v; want %#v", name, got, err, c.want)
		}
	}
}

func TestUnmarshalLimits(t *testing.T) {
	nested := func(depth int) []byte { return append(bytes.Repeat([]byte{0x91}, depth), 0xc0) }
	if _, err := Unmarshal(nested(value.MaxDepth)); err != nil {
		t.Errorf("at the limit of nesting: %v", err)
	}
	for name, packed := range map[string][]byte{
		"too deep":             nested(value.MaxDepth + 1),
		"a list that lies":     []byte("\xdd\xff\xff\xff\xff"),
		"too many values":      append([]byte("\xdd\x00\x40\x00\x01"), make([]byte, maxValues+1)...),
		"bytes after the last": []byte("\xc0\xc0"),
		"no such type":         {0xc1},
	} {
		if _, err := Unmarshal(packed); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestUnmarshalKeysSkipsTheOthers(t *testing.T) {
	packed := Marshal(value.MapOf("big", []any{value.MapOf("os", "no")}, 7, "seven", "os", "Debian"))
	got, err := UnmarshalKeys(packed, func(key string) bool { return key == "os" })
	if err != nil || !value.Equal(got, value.MapOf("os", "Debian")) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBoxOpensOnlyWithItsKeyAndNonce(t *testing.T) {
	key, other := RandomKey(), RandomKey()
	same, err := ParseKey(key.Text())
	if err != nil {
		t.Fatal(err)
	}
	for size := range 400 { // every padding, and every end of a stride
		text := strings.Repeat("x", size)
		box := key.Seal("nonce", text)
		if p := NewProbe(box); !p.Fits(same) || p.Fits(other) {
			t.Fatal("the probe picks the wrong key")
		}
		if _, err := other.Open("nonce", box); !errors.Is(err, ErrWrongKey) {
			t.Fatalf("under another key: %v", err)
		}
		if _, err := key.Open("other", bytes.Clone(box)); err == nil {
			t.Fatal("a reply to another request opened")
		}
		if _, err := key.Open("12345678", key.Seal("(failed)", text)); err == nil || !strings.Contains(err.Error(), `says "failed"`) {
			t.Fatalf("with a notice for a nonce: %v", err)
		}
		changed := bytes.Clone(box)
		changed[size] ^= 1
		if _, err := key.Open("nonce", changed); !errors.Is(err, ErrWrongKey) {
			t.Fatalf("with byte %d changed: %v", size, err)
		}
		if got, err := same.Open("nonce", box); err != nil || !bytes.Equal(got, Marshal(text)) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func frameOf(enc string, load any) []byte {
	return Marshal(value.MapOf("head", value.MapOf("mid", 1), "body", value.MapOf("enc", enc, "load", load, "version", 3)))
}

func TestFramesSurviveAnySplit(t *testing.T) {
	box := bytes.Repeat([]byte{0xff}, 200_000)
	stream := append(frameOf("aes", box), frameOf("clear", "second")...)
	f := NewFrames(&pipe{Reader: iotest.OneByteReader(bytes.NewReader(stream))}, Limits{})
	for _, want := range []any{box, "second"} {
		head, body, err := f.Read()
		if err != nil || head.Int("mid") != 1 || !value.Equal(body.(*value.Map).Get("load"), want) {
			t.Fatalf("head %v, error %v", head, err)
		}
	}
	if _, _, err := f.Read(); !errors.Is(err, io.EOF) {
		t.Errorf("between frames, the error is %v", err)
	}
	small := frameOf("clear", "cut")
	for cut := 1; cut < len(small); cut++ {
		if _, _, err := NewFrames(reading(small[:cut]), Limits{}).Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d, the error is %v", cut, err)
		}
	}
}

func TestAFrameIsTheSameInOneWriteOrTwo(t *testing.T) {
	head := value.MapOf("mid", 1)
	for _, size := range []int{0, 1, maxJoined, maxJoined + 1} {
		box, conn := bytes.Repeat([]byte{0xff}, size), reading(nil)
		err := NewFrames(conn, Limits{}).Write(head, box)
		if err != nil || conn.String() != string(Marshal(value.MapOf("head", head, "body", box))) {
			t.Errorf("a box of %d bytes makes %d, and the error is %v", size, len(conn.String()), err)
		}
	}
}

// CVE-2026-47820: a length is refused when it is announced, before any of its bytes are waited for.
func TestFrameLimits(t *testing.T) {
	limits := Limits{Clear: 1000, Boxed: 5000}
	blob := func(n int) []byte { return make([]byte, n) }
	for name, c := range map[string]struct {
		frame []byte
		fits  bool
	}{
		"clear, under":    {frameOf("clear", blob(900)), true},
		"clear, over":     {frameOf("clear", blob(1001))[:60], false},
		"boxed, at":       {frameOf("aes", blob(5000)), true},
		"boxed, over":     {frameOf("aes", blob(5001))[:60], false},
		"two large boxes": {frameOf("aes", []any{blob(3000), blob(3000)}), false},
		"many values":     {[]byte("\x82\xa4head\xdd\xff\xff\xff\xff"), false},
		"endless nesting": {bytes.Repeat([]byte{0x91}, 2000), false},
	} {
		_, _, err := NewFrames(reading(c.frame), limits).Read()
		if c.fits && err != nil || !c.fits && !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMemoryIsTakenAsBytesArrive(t *testing.T) {
	announced := frameOf("aes", make([]byte, 32<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if _, _, err := NewFrames(reading(announced[:100<<10]), Limits{}).Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; taken > 2<<20 {
		t.Errorf("100 KiB of a 32 MiB frame took %d bytes", taken)
	}
}

func TestALargeBoxIsAdmittedByItsStart(t *testing.T) {
	key, refused := RandomKey(), errors.New("refused")
	box := key.Seal("", make([]byte, 1<<20))
	limits := Limits{Admit: func(size int, start []byte) error {
		if probe := NewProbe(start); size != len(box) || !probe.Fits(key) || probe.Fits(RandomKey()) {
			t.Errorf("asked about %d bytes that start with %x", size, start)
		}
		return refused
	}}
	if _, _, err := NewFrames(reading(frameOf("aes", box)[:200]), limits).Read(); !errors.Is(err, refused) {
		t.Errorf("a large box gave %v", err)
	}
	if _, _, err := NewFrames(reading(frameOf("aes", box[:DefaultClear/2])), limits).Read(); err != nil {
		t.Errorf("a small box gave %v", err)
	}
}

func TestAFieldIsFoundWithoutUnpacking(t *testing.T) {
	packed := Packed(Marshal(value.MapOf(1, "one", "a", value.MapOf("c", 2), "b", []any{3})))
	for key, want := range map[string][]byte{"b": Marshal([]any{3}), "c": nil, "one": nil} {
		if got := packed.Field(key); !bytes.Equal(got, want) {
			t.Errorf("%s is %x, want %x", key, got, want)
		}
	}
	for end := range packed {
		if got := packed[:end].Field("b"); got != nil {
			t.Errorf("the first %d bytes have %x", end, got)
		}
	}
}

func TestHeartbeatsLeaveJobsReadable(t *testing.T) {
	conn := reading([]byte{0x82})
	peer, err := Accept(conn, Limits{})
	if err != nil {
		t.Fatal(err)
	}
	for _, beats := range []int{0, 1, 7, padSize, padSize + 1, 3 * padSize} {
		for range beats {
			before := conn.Len()
			if err := peer.Beat(); err != nil || conn.Len() == before {
				t.Fatalf("a beat wrote nothing: %v", err)
			}
		}
		if err := peer.Publish([]byte("job")); err != nil {
			t.Fatal(err)
		}
		minion := NewFrames(&conn.Buffer, Limits{})
		var body any = noJob
		for value.Equal(body, noJob) {
			if _, body, err = minion.Read(); err != nil {
				t.Fatalf("after %d beats: %v", beats, err)
			}
		}
		if !value.Equal(body, []byte("job")) || conn.Len() > 0 {
			t.Fatalf("after %d beats, got %v", beats, body)
		}
	}
}

const (
	zmtpREQ = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f\x03\x03\x00\x00"
	zmtpSUB = "\xff\x00\x00\x00\x00\x00\x00\x00\x06\x7f\x03\x02\x00\x05web01"
)

func receiveAll(conn io.ReadWriter, limits Limits) (peer Peer, messages []Message, err error) {
	for peer, err = Accept(conn, limits); err == nil; {
		var m Message
		if err = peer.Await(); err == nil {
			m, err = peer.Receive()
		}
		if m.Envelope != nil || m.Subscribes {
			messages = append(messages, m)
		}
	}
	return peer, messages, err
}

func TestZeroMQRequest(t *testing.T) {
	conn := reading([]byte(zmtpREQ + "\x01\x00\x00\x09\x81\xa3enc\xa3aes"))
	peer, messages, err := receiveAll(conn, Limits{})
	if !errors.Is(err, io.EOF) || len(messages) != 1 || messages[0].Envelope.Text("enc") != "aes" {
		t.Fatalf("got %v, %v", messages, err)
	}
	if err := peer.Reply(messages[0], true); err != nil || conn.String() != zmtpSignature+"\x03\x04\x00\x00\x01\x00\x00\x01\xc3" {
		t.Errorf("wrote %q, %v", conn.String(), err)
	}
}

func TestZeroMQSubscription(t *testing.T) {
	for subscription, lead := range map[string]string{"\x00\x01\x01": "", "\x00\x0a\x01broadcast": "\x01\x09broadcast"} {
		conn := reading([]byte(zmtpSUB + subscription))
		peer, messages, _ := receiveAll(conn, Limits{})
		if len(messages) != 1 || !messages[0].Subscribes || messages[0].Claim != "web01" || messages[0].Envelope != nil {
			t.Fatalf("got %v", messages)
		}
		long := strings.Repeat("j", 256)
		want := zmtpSignature + "\x01\x01\x00\x00" + lead + "\x02\x00\x00\x00\x00\x00\x00\x01\x00" + long
		if err := peer.Publish([]byte(long)); err != nil || conn.String() != want {
			t.Errorf("wrote %q, %v", conn.String(), err)
		}
	}
}

func TestZeroMQFramesHaveTheSameLimits(t *testing.T) {
	for name, frames := range map[string]string{
		"a huge frame":       "\x01\x00\x02\xff\xff\xff\xff\xff\xff\xff\xff",
		"a large clear load": "\x01\x00\x02\x00\x00\x00\x00\x00\x10\x00\x00\x82\xa3enc\xa5clear\xa4load\xc6\x00\x0f\x00\x00",
		"a long name":        "\x03\x00\x00\x00\x00\x00\x00\x01\x00",
	} {
		if _, _, err := receiveAll(reading([]byte(zmtpREQ+frames)), Limits{}); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOtherTransportsAreNamed(t *testing.T) {
	_, err := Accept(reading([]byte("GET /ws HTTP/1.1")), Limits{})
	if !errors.Is(err, ErrTransport) || !strings.Contains(err.Error(), "subscribers give no name") {
		t.Errorf("got %v", err)
	}
}

// What unpacks must pack to something that unpacks to the same, and scan must find where it ends.
func FuzzUnmarshal(f *testing.F) {
	f.Add(frameOf("aes", []byte{1, 2}))
	f.Add([]byte("\x93\xc7\x18\x4e20260102T03:04:05.000006\xd6\x4f\x92\xa1n\x07\xcb\x3f\xf8\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\xa3abc\x04\x04\x04\x04")) // fills a box's first block
	f.Fuzz(func(t *testing.T, packed []byte) {
		checkOpen(t, packed)
		v, err := Unmarshal(packed)
		if err != nil {
			return
		}
		again, err := Unmarshal(Marshal(v))
		if err != nil || !bytes.Equal(Marshal(again), Marshal(v)) {
			t.Fatalf("%x became %v, then %v, %v", packed, v, again, err)
		}
		frames := NewFrames(reading(append(bytes.Clone(packed), 0xc0)), Limits{Clear: 1 << 24})
		if scanned, err := scan(frames.r, frames.limits); err != nil || !bytes.Equal(scanned, packed) {
			t.Fatalf("scan of %x gave %x, %v", packed, scanned, err)
		}
	})
}

// checkOpen opens a box as one who has the key can make it, with any text and any padding.
func checkOpen(t *testing.T, text []byte) {
	key, padded := NewKey([KeySize]byte{}), append([]byte(boxPrefix), text...)
	padded = padded[:len(padded)-len(padded)%aes.BlockSize]
	box := append(make([]byte, aes.BlockSize), padded...)
	cipher.NewCBCEncrypter(key.Schedule().block, box[:aes.BlockSize]).CryptBlocks(box[aes.BlockSize:], padded)
	mac := hmac.New(sha256.New, key.secret[cipherSize:])
	mac.Write(box)
	if opened, err := key.Open("", mac.Sum(box)); err == nil && !bytes.HasPrefix(text, opened) {
		t.Fatalf("a box of %x opened to %x", text, opened)
	}
	if _, err := key.Open("", text); !errors.Is(err, ErrWrongKey) {
		t.Fatalf("%x was taken for a box: %v", text, err)
	}
	if opened, err := key.Open("n", key.Seal("n", Packed(text))); err != nil || !bytes.Equal(opened, text) {
		t.Fatalf("%x came out of its box as %x, %v", text, opened, err)
	}
}

// Both transports must read the same messages however the bytes are split, and hold no more than their limits.
func FuzzReceive(f *testing.F) {
	f.Add(append(frameOf("aes", make([]byte, 300)), frameOf("clear", value.MapOf("cmd", "_auth"))...))
	f.Add([]byte(zmtpREQ + "\x01\x00\x00\x09\x81\xa3enc\xa3aes"))
	f.Add([]byte(zmtpSUB + "\x00\x01\x01"))
	f.Add([]byte(zmtp3(readySUB) + "\x00\x01\x01"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		limits := Limits{Clear: 256, Boxed: 1024, Admit: func(n int, _ []byte) error {
			if n > 1024 {
				t.Fatalf("asked for %d bytes at once", n)
			}
			return nil
		}}
		_, whole, _ := receiveAll(reading(stream), limits)
		_, split, _ := receiveAll(&pipe{Reader: iotest.OneByteReader(bytes.NewReader(stream))}, limits)
		if len(whole) != len(split) {
			t.Fatalf("%d messages at once, %d a byte at a time", len(whole), len(split))
		}
		for i, m := range whole {
			if !bytes.Equal(Marshal(m.Envelope), Marshal(split[i].Envelope)) || m.Claim != split[i].Claim {
				t.Fatalf("message %d is %v at once, and %v a byte at a time", i, m, split[i])
			}
		}
	})
}

// A key that is no scalar becomes its text. Were maps allowed there, each level would double the quotes of the last.
func TestAKeyCannotGrow(t *testing.T) {
	for name, packed := range map[string]string{
		"maps as keys":     strings.Repeat("\x81", 20) + "\xa1'" + strings.Repeat("\xc0", 20),
		"maps in tuples":   strings.Repeat("\x81\x91", 20) + "\xa1'" + strings.Repeat("\xc0", 20),
		"a very long list": string(append(append([]byte{0x81}, Marshal([]any{make([]byte, 1<<20)})...), 0xc0)),
	} {
		if m, err := UnmarshalMap([]byte(packed)); err == nil {
			t.Errorf("%s: %d bytes gave a key of %d", name, len(packed), len(value.Str(m.Keys()[0])))
		}
	}
}

// An extension is unpacked before anyone is proven, into far more memory than the budgets have counted.
func TestOnlyAStringCanBeABox(t *testing.T) {
	constant := Marshal([]any{"name", make([]any, 100_000)})
	extension := append(binary.BigEndian.AppendUint32([]byte{0xc9}, uint32(len(constant))), extConstant)
	if _, _, err := NewFrames(reading(frameOf("aes", Packed(append(extension, constant...)))), Limits{}).Read(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

const readySUB = "\x05READY\x0bSocket-Type\x00\x00\x00\x03SUB\x08Identity\x00\x00\x00\x05web01"

// zmtp3 is libzmq's greeting of version 3.1, and then a command.
func zmtp3(command string) string {
	return zmtpSignature + "\x03\x01" + zmtpNull[1:] + "\x04" + string(byte(len(command))) + command
}

func TestZMTP3(t *testing.T) {
	conn := reading([]byte(zmtp3(readySUB) + "\x00\x01\x01"))
	peer, err := Accept(conn, Limits{Clear: DefaultClear, Boxed: DefaultBoxed})
	if err != nil {
		t.Fatal(err)
	}
	if hello, err := peer.Receive(); err != nil || !hello.Subscribes || hello.Claim != "" {
		t.Errorf("got %+v, %v", hello, err)
	}
	if got := conn.String(); got[64:] != "\x04\x19\x05READY\x0bSocket-Type\x00\x00\x00\x03PUB" || got[10:16] != "\x03\x00NULL" {
		t.Errorf("we sent %q", got)
	}
	for sent, want := range map[string]string{
		zmtp3(readySUB[:len(readySUB)-1]):                       "cut short",
		zmtp3(readySUB[:20]):                                    "well-formed",
		zmtp3(strings.Replace(readySUB, "SUB", "PUB", 1)):       "neither REQ nor SUB",
		strings.Replace(zmtp3(readySUB), "NULL", "CURV", 1):     "mechanism",
		zmtp3("")[:64] + "\x06\x00\x00\x00\x00\x01\x00\x00\x00": "too large",
	} {
		if _, _, err := receiveAll(reading([]byte(sent)), Limits{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABoxerKeepsNothingOfOneBoxOrKeyForTheNext(t *testing.T) {
	var boxer Boxer
	one, other := RandomKey(), RandomKey()
	for i, key := range []*Key{one, one, one, other, other, one} {
		text := strings.Repeat("x", 11*i)
		sealed, errSealed := key.Open("n", boxer.Seal(key, "n", text))
		forged := key.Seal("", text)
		forged[0]++
		_, errForged := boxer.Open(key, "", forged)
		opened, errOpened := boxer.Open(key, "", key.Seal("", text))
		if errSealed != nil || errOpened != nil || !bytes.Equal(sealed, Marshal(text)) || !bytes.Equal(opened, sealed) || !errors.Is(errForged, ErrWrongKey) {
			t.Errorf("box %d: sealed %q, %v; opened %q, %v; forged: %v", i, sealed, errSealed, opened, errOpened, errForged)
		}
	}
	if _, err := boxer.Open(other, "", one.Seal("", "")); !errors.Is(err, ErrWrongKey) {
		t.Errorf("a box under the boxer's last key opens under another: %v", err)
	}
}
