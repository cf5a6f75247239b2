package store

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path/filepath"
	"testing"
)

// Whatever records a backup holds, restoring one tenant from it touches no other, and a failure touches none. The input
// is what lies within the gzip, whose checksum would otherwise stop every change.
func FuzzRestore(f *testing.F) {
	s := open(f, filepath.Join(f.TempDir(), "strait.db"))
	fill(f, s, "acme")
	fill(f, s, "globex")
	line := fmt.Sprintf(archiveLine, archiveFormat)
	for _, tenant := range []string{"acme", ""} {
		f.Add(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(backUp(f, s, tenant)[len(line):]))))))
	}
	globex := dump(f, s, "globex")
	f.Fuzz(func(t *testing.T, records []byte) {
		file, before := bytes.NewBufferString(line), dump(t, s, "acme")
		zip := must(gzip.NewWriterLevel(file, gzip.NoCompression))
		must(zip.Write(records))
		check(t, zip.Close())
		if restoreFrom(t, s, file.Bytes(), RestoreOptions{Tenant: "acme", Replace: true}) != nil {
			want(t, "the rows after a failure", dump(t, s, "acme"), before)
		}
		want(t, "another tenant's rows", dump(t, s, "globex"), globex)
	})
}
