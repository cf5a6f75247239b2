package fileserver

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
)

// Visible is the files that one minion can fetch from some environments of the roots and git.
type Visible struct {
	envs   []string
	sights [][]*sight // for each of envs
}

// Visible is [Server.List] for a whole fleet: it costs little until Paths is called, asks no mount, and does not take the
// environments for served.
func (s *Server) Visible(ctx context.Context, m Minion, envs []string) (Visible, error) {
	r, err := s.begin(m)
	if err != nil {
		return Visible{}, err
	}
	v := Visible{envs, make([][]*sight, len(envs))}
	for i, env := range envs {
		err := r.eachSight(ctx, s.treeBackends(), env, "", func(seen *sight, _ string) { v.sights[i] = append(v.sights[i], seen) })
		if err != nil {
			return Visible{}, err
		}
	}
	return v, nil
}

// Key is the same for two minions only if they can fetch the same files.
func (v Visible) Key() string {
	var key []byte
	for i, sights := range v.sights {
		for _, seen := range sights {
			key = fmt.Appendf(key, "%d %p ", i, seen.catalog)
			for _, bits := range seen.allowed {
				key = binary.LittleEndian.AppendUint64(key, bits)
			}
		}
	}
	return string(key)
}

// Has reports whether there is such a file. It is false for an environment that was not asked about.
func (v Visible) Has(env, path string) bool {
	for _, seen := range v.in(env) {
		for entry := range seen.entries(path) {
			if entry.Path != path {
				break
			} else if entry.File != nil {
				return true
			}
		}
	}
	return false
}

// Paths returns the sorted paths of an environment's files.
func (v Visible) Paths(env string) (paths []string) {
	sights := v.in(env)
	for _, seen := range sights {
		for entry := range seen.entries("") {
			if entry.File != nil {
				paths = append(paths, entry.Path)
			}
		}
	}
	if len(sights) > 1 {
		slices.Sort(paths)
	}
	return slices.Compact(paths)
}

func (v Visible) in(env string) []*sight {
	if i := slices.Index(v.envs, env); i >= 0 {
		return v.sights[i]
	}
	return nil
}
