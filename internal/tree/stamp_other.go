//go:build !linux

package tree

import "io/fs"

func stampOf(info fs.FileInfo) stamp {
	modified := info.ModTime().UnixNano()
	return stamp{size: info.Size(), mode: info.Mode(), modified: modified, changed: modified}
}
