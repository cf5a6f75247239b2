package preview

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/pillar"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/withhold"
)

// A fault is one thing that fails. Its error may quote pillar values.
type fault struct {
	area   string
	err    error
	at     string // its place, if err has none
	excuse string // why it does not refuse the tree
}

// faultsIn returns a fault for each error that err joins.
func faultsIn(area string, err error) (faults []fault) {
	joined, ok := err.(interface{ Unwrap() []error })
	// An error that wraps several in a text of its own is one fault.
	if ok && err.Error() == errors.Join(joined.Unwrap()...).Error() {
		for _, err := range joined.Unwrap() {
			faults = append(faults, faultsIn(area, err)...)
		}
	} else if err != nil {
		faults = []fault{{area: area, err: err}}
	}
	return faults
}

var lineNumber = regexp.MustCompile(`(:|line )\d+`)

// identity is the same for a fault that both trees have, even if its line has moved.
func (f fault) identity(s *side) string {
	return f.area + " " + lineNumber.ReplaceAllString(s.hidePath(f.err.Error()), "")
}

func (f fault) isLimit() bool {
	return errors.Is(f.err, sls.ErrLimit) || errors.Is(f.err, pyworker.ErrFailed)
}

// names allows for the dots of an id having become slashes or underscores.
func (f fault) names(id string) bool {
	host, _, _ := strings.Cut(id, ".")
	return strings.Contains(f.err.Error(), host)
}

// mayBePythonsInput reports whether Python raised an exception that other answers or grains might have avoided.
func (f fault) mayBePythonsInput() bool {
	_, raised := errors.AsType[*pyworker.Error](f.err)
	return raised && !pillar.IsCertain(f.err)
}

// mayBeOnlyInReview reports whether a file might render for a real minion. A review has no mine, and cannot call the master.
func (f fault) mayBeOnlyInReview() bool {
	_, inFile := errors.AsType[*sls.Error](f.err)
	_, badJinja := errors.AsType[jinja.SyntaxError](f.err)
	_, undefined := errors.AsType[jinja.NameError](f.err)
	certain := badJinja || undefined || errors.Is(f.err, sls.ErrBadYAML) || errors.Is(f.err, fs.ErrNotExist) || pillar.IsCertain(f.err)
	return inFile && !certain
}

func (f fault) mayBeForLackOfGrains() bool {
	_, lacks := errors.AsType[py.MissingError](f.err)
	readsMinion := slices.ContainsFunc(sls.ReadsOf(f.err), func(read sls.Read) bool { return read.Kind != sls.Import && read.Kind != sls.Exists })
	return lacks || readsMinion || f.mayBePythonsInput() || !pillar.IsCertain(f.err) && strings.HasPrefix(f.err.Error(), "ext_pillar ")
}

// A finding is a fault as it is told.
type finding struct{ area, place, text string }

func (f finding) with(remark string) finding {
	f.text += "; " + remark
	return f
}

// describe tells where the fault is, and of what kind. Only the cause may quote a value.
func (f fault) describe(s *side, withCause bool) finding {
	told := withhold.Values(f.area, f.err)
	if withCause {
		told.Kind = told.Cause
	}
	return finding{f.area, s.hidePath(cmp.Or(told.Place, f.at)), s.hidePath(told.Kind)}
}
