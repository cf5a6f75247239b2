package disk

import (
	"io/fs"
	"os"
)

// keepOwner leaves the new file with the rights that its folder hands down.
func keepOwner(*os.File, fs.FileInfo) error { return nil }

// syncFolder does nothing, since Windows cannot sync a folder.
func syncFolder(string) error { return nil }
