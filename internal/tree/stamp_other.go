//go:build !linux

package tree

import "io/fs"

func stampOf(info fs.FileInfo) stamp {
	modified := info.ModTime().UnixNano()
	return stamp{size: info.Size(), mode: info.Mode(), modified: modified, changed: modified}
}

// onNetwork cannot tell here. A modification time can be set at will, so it deserves no more trust than a server's.
func onNetwork(string) bool { return true }
