package tree

import (
	"errors"
	"os"
)

// MakeRoots makes the roots that are missing.
func MakeRoots(byEnv ...map[string][]string) (err error) {
	for _, roots := range byEnv {
		for env, folders := range roots {
			for _, folder := range folders {
				err = errors.Join(err, os.MkdirAll(FixedPart(env, folder), 0o755))
			}
		}
	}
	return err
}
