package store

import (
	"io"
	"os"
	"strings"
)

// IsBackup reports whether a file starts as a backup does, plain or encrypted.
func IsBackup(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(ageMagic)))) // what cannot be read is not known for a backup
	return string(start) == ageMagic || strings.HasPrefix(string(start), strings.TrimSuffix(archiveLine, "%d\n"))
}
