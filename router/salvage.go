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
		log.Error("serving without an included file; mend or remove it, and reload", zap.Error(f))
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
		culprit := c.culprit(err)
		if culprit == nil {
			return faults, err
		}
		faults = append(faults, err)
		c = c.without(func(f *routeFile) bool { return f == culprit })
	}
}

// culprit returns the included file that err is about, if any. Of two that
// conflict it is the newer, since the older is the one that has been serving.
func (c *Config) culprit(err error) (newest *routeFile) {
	about, ok := errors.AsType[*fault](err)
	if !ok {
		return nil
	}
	for _, f := range c.included {
		if slices.Contains(about.files, f.file) && (newest == nil || !f.modified.Before(newest.modified)) {
			newest = f
		}
	}
	return newest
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
	if f.modified.IsZero() {
		return // it is no regular file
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
