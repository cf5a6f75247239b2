package disk

import (
	"cmp"
	"os"
)

// OwnLike gives a file the owner and group of another file or folder.
func OwnLike(path, model string) error {
	info, err := os.Stat(model)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return cmp.Or(keepOwner(f, info), f.Close())
}
