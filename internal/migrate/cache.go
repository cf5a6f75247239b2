package migrate

import (
	"errors"
	"os"
	"path/filepath"

	"strait/auth"
	"strait/internal/value"
	"strait/internal/wire"
)

// cachedGrains returns the grains that Salt last had from a minion, or nil. Before 3008 they lie beside its pillar,
// which is not read.
func (c *saltConfig) cachedGrains(id string) (*value.Map, error) {
	grains, err := readCached(filepath.Join(c.cacheDir(), "grains", id+".p"), "")
	if grains == nil && err == nil {
		grains, err = readCached(filepath.Join(c.cacheDir(), "minions", id, "data.p"), "grains")
	}
	if grains != nil {
		grains.Delete(auth.JoinGrain)
		grains.Delete(auth.SignedGrain)
	}
	return grains, err
}

// cachedMine returns what a minion has in Salt's mine, by function, or nil.
func (c *saltConfig) cachedMine(id string) (*value.Map, error) {
	mine, err := readCached(filepath.Join(c.cacheDir(), "mine", id+".p"), "")
	if mine == nil && err == nil {
		return readCached(filepath.Join(c.cacheDir(), "minions", id, "mine.p"), "")
	}
	return mine, err
}

// readCached returns the map in a file of Salt's cache or, if key is not empty, the one under that key.
func readCached(path, key string) (*value.Map, error) {
	data, err := parseBounded(path, wire.DefaultBoxed, func(packed []byte) (*value.Map, error) {
		return wire.UnmarshalKeys(packed, func(name string) bool { return key == "" || name == key })
	})
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, nil
	case key != "":
		return data.Map(key), err
	}
	return data, err
}
