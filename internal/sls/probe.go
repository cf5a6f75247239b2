package sls

import (
	"cmp"
	"math/big"
	"slices"
	"strings"

	"strait/internal/target"
	"strait/internal/value"
)

// A Read is one input that a render depended on.
type Read struct {
	Kind Kind
	// Key is a top-level key, a file's path or a target. For grains, pillar and opts, it is "" if Whole is set.
	Key   string
	Whole bool
}

// A Kind is a kind of input.
type Kind string

// The kinds of input.
const (
	Grain  Kind = "grain"
	Pillar Kind = "pillar"
	Opt    Kind = "opt" // the id is one
	Groups Kind = "groups"
	Match  Kind = "match"  // whether the minion matches a target
	Import Kind = "import" // a file of the same environment, whether it is there or not
	Exists Kind = "exists" // whether there is a file
)

// A probe is a question that a render put to its Input, in a form that can be put to another.
type probe struct {
	Read
	env    string         // for Exists; "" is any
	target *target.Target // for Match
	id     string         // for Match, if not the minion's own
}

// answer returns what in says to p, as bytes appended to b and a pointer that stands for something immutable. Two
// answers are equal only if no template could tell them apart.
func (p *probe) answer(b []byte, in *Input) (ref any, _ []byte) {
	switch p.Kind {
	case Grain:
		if b = appendEntry(b, in.Grains, p.Read); in.copiesDiffer {
			b = appendEntry(append(b, '+'), in.copies, p.Read)
		}
	case Pillar:
		b = appendEntry(b, in.Pillar, p.Read)
	case Opt:
		switch {
		case p.Whole:
			ref, b = in.Groups, value.AppendCacheKey(value.AppendCacheText(value.AppendCacheKey(b, in.Opts), in.ID), in.Grains)
		case p.Key == "nodegroups":
			ref, b = in.Groups, appendEntry(b, in.Opts, p.Read)
		case p.Key == "id" || p.Key == "minion_id":
			b = value.AppendCacheText(b, in.ID)
		case p.Key == "grains":
			b = value.AppendCacheKey(b, in.Grains)
		default:
			b = appendEntry(b, in.Opts, p.Read)
		}
	case Groups:
		ref = in.Groups
	case Match:
		matches, err := p.target.Decide(target.Minion{ID: cmp.Or(p.id, in.ID), Grains: in.Grains, Pillar: in.Pillar})
		b = value.AppendCacheKey(value.AppendCacheKey(b, matches), err == nil)
	case Import:
		ref = in.file(in.SaltEnv, p.Key)
	case Exists:
		b = value.AppendCacheKey(b, in.exists(p.env, p.Key))
	}
	return ref, shorten(b)
}

// spread is 1 if nearly every minion has an answer of its own, and otherwise 0.
func (p *probe) spread() int {
	personal := []string{"id", "minion_id", "grains", "host", "fqdn", "nodename", "ipv4", "ipv6", "fqdn_ip4", "ip_interfaces", "ip4_interfaces"}
	if p.Whole || slices.Contains(personal, p.Key) {
		return 1
	}
	return 0
}

func (p *probe) size() int {
	const fixed = 80
	if p.Kind == Match {
		return fixed + len(p.Key)*targetGrowth + p.target.Size() + len(p.id)
	}
	return fixed + len(p.Key) + len(p.env)
}

func (in *Input) exists(env, path string) bool {
	if env != "" || in.Files == nil {
		return in.file(env, path) != nil
	}
	return slices.ContainsFunc(in.Files.Envs(), func(env string) bool { return in.file(env, path) != nil })
}

// appendNames appends what every render of a file depends on.
func (in *Input) appendNames(b []byte) []byte {
	for _, name := range [...]string{in.SaltEnv, in.Path, in.SLS, in.Pipeline} {
		b = value.AppendCacheText(b, name)
	}
	b = in.Python.appendKey(value.AppendCacheKey(b, in.Master != nil))
	return shorten(append(value.AppendCacheKey(value.AppendCacheKey(b, in.Lines), in.Defaults), in.Text...))
}

func appendEntry(b []byte, m *value.Map, r Read) []byte {
	if r.Whole {
		return value.AppendCacheKey(b, m)
	}
	if v, ok := m.Lookup(r.Key); ok {
		return value.AppendCacheKey(b, v)
	}
	return b
}

// sizeOf estimates the memory that v holds.
func sizeOf(v any) int {
	const word, entry = 16, 80
	size := word
	switch v := v.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case *big.Int:
		size += v.BitLen() / 8
	case []any:
		for _, item := range v {
			size += word + sizeOf(item)
		}
	case *value.Map:
		size += word
		for key, item := range v.All() {
			size += entry + sizeOf(key) + sizeOf(item)
		}
	}
	return size
}

// detached returns p with text of its own, since a key that was cut from a longer string would keep all that alive.
func (p probe) detached() *probe {
	p.Key, p.env, p.id = strings.Clone(p.Key), strings.Clone(p.env), strings.Clone(p.id)
	return &p
}
