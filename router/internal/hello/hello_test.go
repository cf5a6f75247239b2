package hello

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte"
	"pgregory.net/rapid"
)

const limit = 64 << 10

// tape is a connection that plays in and records what is written.
type tape struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (t *tape) Read(b []byte) (int, error)  { return t.in.Read(b) }
func (t *tape) Write(b []byte) (int, error) { return t.out.Write(b) }

// goHello is the first flight of crypto/tls, which has a post-quantum key share.
func goHello(name string, protocols ...string) []byte {
	conn := &tape{in: strings.NewReader("")}
	_ = tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true, NextProtos: protocols}).Handshake()
	return conn.out.Bytes()
}

type extension struct {
	kind uint16
	data []byte
}

func serverName(names ...string) extension {
	var b cryptobyte.Builder
	b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
		for _, name := range names {
			b.AddUint8(nameTypeHost)
			b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(name)) })
		}
	})
	return extension{extServerName, b.BytesOrPanic()}
}

func message(extensions ...extension) []byte {
	var b cryptobyte.Builder
	b.AddUint8(typeClientHello)
	b.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddBytes(slices.Concat([]byte{3, 3}, make([]byte, 32), []byte{0, 0, 2, 0x13, 1, 1, 0}))
		if extensions == nil {
			return
		}
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			for _, e := range extensions {
				b.AddUint16(e.kind)
				b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(e.data) })
			}
		})
	})
	return b.BytesOrPanic()
}

func records(message []byte, size func() int) []byte {
	var out []byte
	for len(message) > 0 {
		n := min(size(), len(message))
		out = append(append(out, typeHandshake, 3, 1, byte(n>>8), byte(n)), message[:n]...)
		message = message[n:]
	}
	return out
}

func whole(message []byte) []byte { return records(message, func() int { return maxRecord }) }

// feed gives a Reader ever more of data, and returns how much it needed.
func feed(data []byte, step func() int) (h Hello, used int, err error) {
	var r Reader
	for {
		if h, err = r.Read(data[:used], limit); !errors.Is(err, ErrShort) || used == len(data) {
			return h, used, err
		}
		used = min(used+step(), len(data))
	}
}

func one() int { return 1 }

// Reported of other proxies: haproxy/haproxy#3148.
func TestPostQuantumHelloSplitAtEveryOffset(t *testing.T) {
	flight := goHello("acme.example.com", "h2", "salt-publish")
	if len(flight) < 1400 {
		t.Fatalf("the hello has %d bytes, too few for a post-quantum key share", len(flight))
	}
	for cut := 1; cut < len(flight)-recordHeader; cut++ {
		sizes := []int{maxRecord, cut}
		data := records(flight[recordHeader:], func() int { slices.Reverse(sizes); return sizes[0] })
		h, used, err := feed(data, one)
		if err != nil || used != len(data) || string(h.ServerName) != "acme.example.com" {
			t.Fatalf("cut at %d: name %q after %d of %d bytes, error %v", cut, h.ServerName, used, len(data), err)
		}
		if !h.Offers("salt-publish") || !h.Offers("h2") || h.Offers("salt") {
			t.Fatalf("cut at %d: ALPN is %q", cut, h.protocols)
		}
	}
}

func TestAnySplitAndAnyExtensions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unknown := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) extension {
			return extension{rapid.Uint16Min(17).Draw(t, "kind"), make([]byte, rapid.IntRange(0, 2000).Draw(t, "size"))}
		}), 0, 5).Draw(t, "unknown")
		name := rapid.StringN(1, 60, 250).Draw(t, "name")
		at := rapid.IntRange(0, len(unknown)).Draw(t, "at")
		record, segment := rapid.IntRange(1, 3000).Draw(t, "record"), rapid.IntRange(1, 3000).Draw(t, "segment")
		data := records(message(slices.Insert(unknown, at, serverName(name))...), func() int { return record })
		data = append(data, 23, 3, 3, 0, 1, 0) // early data follows some hellos
		if h, _, err := feed(data, func() int { return segment }); err != nil || string(h.ServerName) != name {
			t.Fatalf("name %q, error %v", h.ServerName, err)
		}
	})
}

func TestEdges(t *testing.T) {
	good := message(serverName("a.example"))
	padded := func(n int) []byte { return message(extension{21, make([]byte, n)}, serverName("a.example")) }
	for name, c := range map[string]struct {
		data []byte
		name string
		err  error
	}{
		"no extensions":         {whole(message()), "", nil},
		"no name":               {goHello(""), "", nil},
		"just under the limit":  {whole(padded(limit - 100)), "a.example", nil},
		"just over the limit":   {whole(padded(limit - 80)), "", ErrTooLarge},
		"declared too large":    {whole([]byte{1, 2, 0, 0}), "", ErrTooLarge},
		"too many tiny records": {records(padded(12000), one), "", ErrTooLarge},
		"msgpack":               {[]byte{0x82}, "", ErrNotTLS},
		"ZeroMQ":                {[]byte{0xff}, "", ErrNotTLS},
		"cut":                   {whole(good)[:50], "", ErrShort},
		"empty record":          {[]byte{22, 3, 1, 0, 0}, "", ErrMalformed},
		"huge record":           {[]byte{22, 3, 1, 0x40, 1}, "", ErrMalformed},
		"not version 3":         {[]byte{22, 9, 1, 0, 1, 1}, "", ErrMalformed},
		"server hello":          {whole([]byte{2, 0, 0, 0}), "", ErrMalformed},
		"alert between records": {append(whole(good[:9]), 21, 3, 3, 0, 2, 2, 40), "", ErrMalformed},
		"empty body":            {whole([]byte{1, 0, 0, 0}), "", ErrMalformed},
		"empty name":            {whole(message(serverName(""))), "", ErrMalformed},
		"two names":             {whole(message(serverName("a", "b"))), "", ErrMalformed},
		"two name extensions":   {whole(message(serverName("a"), serverName("b"))), "", ErrMalformed},
		"bad ALPN":              {whole(message(extension{extALPN, []byte{0, 9}})), "", ErrMalformed},
	} {
		if h, _, err := feed(c.data, one); !errors.Is(err, c.err) || string(h.ServerName) != c.name {
			t.Errorf("%s: got %q, %v; want %q, %v", name, h.ServerName, err, c.name, c.err)
		}
	}
}

// FuzzRead checks that a split changes nothing, and that whenever crypto/tls and
// the Reader both find a name, it is the same one.
func FuzzRead(f *testing.F) {
	f.Add(goHello("acme.example.com", "salt-request"), uint8(0))
	f.Add(records(message(serverName("a.example")), one), uint8(6))
	f.Add(whole(message()), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		h, _, err := feed(data, func() int { return len(data) })
		split, _, splitErr := feed(data, func() int { return int(step) + 1 })
		if (err == nil) != (splitErr == nil) || !bytes.Equal(h.ServerName, split.ServerName) {
			t.Fatalf("whole: %q, %v; split: %q, %v", h.ServerName, err, split.ServerName, splitErr)
		}
		_ = tls.Server(&tape{in: bytes.NewReader(data)}, &tls.Config{
			GetConfigForClient: func(theirs *tls.ClientHelloInfo) (*tls.Config, error) {
				if err != nil {
					return nil, io.EOF
				}
				if theirs.ServerName != string(h.ServerName) {
					t.Errorf("crypto/tls reads %q, and we read %q", theirs.ServerName, h.ServerName)
				}
				for _, protocol := range theirs.SupportedProtos {
					if !h.Offers(protocol) {
						t.Errorf("crypto/tls finds the ALPN value %q, and we do not", protocol)
					}
				}
				return nil, io.EOF
			},
		}).Handshake()
	})
}
