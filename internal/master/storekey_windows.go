package master

import (
	"io/fs"
	"os"
)

// On Windows a new file inherits its folder's rights, and a folder cannot be synced.

func ownLike(*os.File, fs.FileInfo) error { return nil }

func syncDir(string) error { return nil }
