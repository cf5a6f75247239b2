package router

import (
	"errors"
	"regexp"
	"slices"

	"go.uber.org/zap"

	"strait/internal/textfile"
)

// startSalvaging is [Start] for a program that has no older configuration to fall
// back on. It leaves out each included file that is at fault, so that one bad file
// and a reboot do not take every route down.
func startSalvaging(cfg *Config, log *zap.Logger) (r *Router, err error) {
	faults, err := cfg.salvage(func(c *Config) (err error) {
		if len(c.Routes) == 0 && len(c.leftOut) > 0 {
			return errors.New("no route is left to serve")
		}
		r, err = Start(c, log)
		return err
	})
	if err != nil {
		return nil, errors.Join(append(faults, err)...)
	}
	for _, f := range faults {
		log.Error("an included file is at fault; mend or remove it, and reload", zap.Error(f))
	}
	if len(faults) > 0 {
		log.Warn("serving without these included files", zap.Strings("files", r.Status().LeftOut))
	}
	r.stale.Store(len(faults) > 0)
	return r, nil
}

// salvage calls try with ever fewer included files, until it succeeds, or fails
// through no fault of theirs. It returns the faults of those that it left out.
func (c *Config) salvage(try func(*Config) error) (faults []error, err error) {
	for _, f := range c.included {
		if f.err != nil {
			faults = append(faults, f.err)
		}
	}
	if faults != nil {
		c = c.without(func(f *routeFile) bool { return f.err != nil })
	}
	for {
		err := try(c)
		culprits := c.culprits(err)
		if len(culprits) == 0 {
			return faults, err
		}
		faults = append(faults, err)
		c = c.without(func(f *routeFile) bool { return culprits[f] })
	}
}

// culprits returns the included files that err is about, and those that would
// take their place. Of files that conflict none may serve: nothing shows which
// has been serving, and the wrong one would send a customer to another's master.
func (c *Config) culprits(err error) map[*routeFile]bool {
	about, ok := errors.AsType[*fault](err)
	if !ok {
		return nil
	}
	var next []*routeFile
	claimants := map[string][]*routeFile{}
	for _, f := range c.included {
		if slices.Contains(about.files, f.file) {
			next = append(next, f)
		}
		for _, claim := range f.claims() {
			claimants[claim] = append(claimants[claim], f)
		}
	}
	culprits := map[*routeFile]bool{}
	for ; len(next) > 0; next = next[1:] {
		if f := next[0]; !culprits[f] {
			culprits[f] = true
			for _, claim := range f.claims() {
				next = append(next, claimants[claim]...)
				delete(claimants, claim)
			}
		}
	}
	return culprits
}

// claims returns the names, the ports and the default that a file's routes take.
func (f *routeFile) claims() (claims []string) {
	for _, r := range f.routes {
		for _, name := range r.Names {
			if folded, err := parsePattern(name); err == nil {
				claims = append(claims, folded)
			}
		}
		if claims = append(claims, r.Listen...); r.Default {
			claims = append(claims, defaultLabel)
		}
	}
	return claims
}

func (c *Config) without(bad func(*routeFile) bool) *Config {
	less := *c
	less.leftOut = slices.Clone(c.leftOut)
	for _, f := range c.included {
		if bad(f) {
			less.leftOut = append(less.leftOut, f)
		}
	}
	less.setIncluded(slices.DeleteFunc(slices.Clone(c.included), bad))
	return &less
}

var nameLike = regexp.MustCompile(`[\w*-]+(\.[\w-]+)+`)

// barNames has t refuse the names in a file that is left out, unless a route has
// the very same. A wider wildcard would take their clients past the file's limits,
// or to another's master. The file may not parse, so every dotted word counts.
func (t *table) barNames(f *routeFile) {
	if !f.regular {
		return
	}
	text, _ := textfile.Read(f.path) // if it cannot be read, its names are unknown
	for _, word := range nameLike.FindAllString(string(text), -1) {
		if name, err := parsePattern(word); err == nil {
			if index, key := t.indexOf(name); index[key] == nil {
				index[key] = nil
			}
		}
	}
}
