package tls

import (
	"bytes"
	cryptotls "crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/textfile"
)

// Files returns the certificate chain and key in two PEM files, which may be one. They are read now, and again when
// either changes. While they are unreadable or do not match, as in the middle of a renewal, the last good pair serves.
func Files(cert, key string, log *zap.Logger) (Source, error) {
	var last *cryptotls.Certificate
	files := &watched[*cryptotls.Certificate]{paths: []string{cert, key}}
	files.load = func() (*cryptotls.Certificate, error) {
		pair, err := ReadPair(cert, key)
		switch {
		case err != nil && last == nil:
			return nil, err
		case err != nil:
			log.Warn("keeping the old certificate", zap.Error(err))
			return last, nil
		case time.Now().After(pair.Leaf.NotAfter):
			log.Warn("the certificate has expired", zap.String("file", cert), zap.Time("expired", pair.Leaf.NotAfter))
		case last != nil:
			log.Info("reloaded a certificate", zap.String("file", cert), zap.Time("expires", pair.Leaf.NotAfter))
		}
		last = pair
		return pair, nil
	}
	if _, err := files.get(); err != nil {
		return nil, err
	}
	return func(*cryptotls.ClientHelloInfo) (*cryptotls.Certificate, error) { return files.get() }, nil
}

// ReadPair returns the certificate chain and key in two PEM files, which may be one.
func ReadPair(cert, key string) (*cryptotls.Certificate, error) {
	certText, err := textfile.ReadPEM(cert)
	if err != nil {
		return nil, fmt.Errorf("cannot read the certificate: %w", err)
	}
	keyText, err := textfile.ReadPEM(key)
	if err != nil {
		return nil, fmt.Errorf("cannot read the certificate's key: %w", err)
	}
	pair, err := cryptotls.X509KeyPair(certText, keyText)
	if err != nil && (bytes.Contains(keyText, []byte("BEGIN ENCRYPTED")) || bytes.Contains(keyText, []byte("4,ENCRYPTED"))) {
		return nil, fmt.Errorf("%s: the key has a passphrase; remove it with `openssl pkey`", key)
	}
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	return &pair, nil
}

// ReadPool returns the certificates in a PEM or DER file, as roots to trust.
func ReadPool(path string) (*x509.CertPool, error) {
	certs, err := readCerts(path)
	if err != nil {
		return nil, err
	}
	return poolOf(certs), nil
}

func poolOf(certs []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

func readCerts(path string) ([]*x509.Certificate, error) {
	blocks, err := readDER(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	certs, err := x509.ParseCertificates(slices.Concat(blocks...))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return certs, nil
}

// readDER returns the PEM blocks of one kind in a file, or the whole of a DER file.
func readDER(path, kind string) ([][]byte, error) {
	text, err := textfile.ReadPEM(path)
	if err != nil {
		return nil, err
	}
	begun := bytes.Count(text, []byte("-----BEGIN "+kind+"-----"))
	if begun == 0 && bytes.HasPrefix(text, []byte{0x30}) { // a SEQUENCE
		return [][]byte{text}, nil
	}
	var blocks [][]byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == kind {
			blocks = append(blocks, block.Bytes)
		}
	}
	switch {
	case begun == 0:
		return nil, fmt.Errorf("%s has no %s in PEM or DER form", path, kind)
	case len(blocks) < begun: // pem skips what it cannot read
		return nil, fmt.Errorf("%s has a %s that is damaged or cut short", path, kind)
	}
	return blocks, nil
}

// lookInterval is how long a change to a file can go unnoticed.
const lookInterval = 100 * time.Millisecond

// A watched value is loaded from files, and again when they change. It looks when it is asked, so it needs no goroutine.
type watched[T any] struct {
	paths []string
	load  func() (T, error) // called under mu

	mu     sync.Mutex
	looked time.Time
	seen   []os.FileInfo // nil for a file that was missing
	value  T
	err    error
}

func (w *watched[T]) get() (T, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.looked) < lookInterval {
		return w.value, w.err
	}
	now := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		now[i], _ = os.Stat(path) // load reports the cause
	}
	if w.err != nil || !slices.EqualFunc(now, w.seen, unchanged) {
		w.value, w.err = w.load()
	}
	w.looked, w.seen = time.Now(), now
	return w.value, w.err
}

func unchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}
