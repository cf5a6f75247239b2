package tls

import (
	"bytes"
	"path/filepath"
	"testing"

	"strait/internal/lab"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	pem, err := NewCA("salt")
	if err != nil {
		t.Fatal(err)
	}
	forms := lab.SavedPEM(string(pem))
	forms["joined"] = "\ufeff" + string(bytes.Replace(pem, []byte("\n-----BEGIN"), []byte("\n\ufeff-----BEGIN"), 1))
	dir := lab.WriteTree(t, t.TempDir(), forms)
	want, err := ReadPair(filepath.Join(dir, "plain"), filepath.Join(dir, "plain"))
	if err != nil {
		t.Fatal(err)
	}
	for form := range forms {
		path := filepath.Join(dir, form)
		if pair, err := ReadPair(path, path); err != nil || !pair.Leaf.Equal(want.Leaf) {
			t.Errorf("%s, as a pair: %v", form, err)
		}
		if certs, err := readCerts(path); err != nil || len(certs) != 1 || !certs[0].Equal(want.Leaf) {
			t.Errorf("%s, as a CA: %v", form, err)
		}
	}
}
