package ops

import (
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/value"
)

// hidden stands for a value that the caller may not see.
const hidden = jobarg.Hidden

const pillarWithheld = "it fails; the cause may quote pillar values, so seeing it needs the right " + string(acl.Pillar)

// trustScope has the minions whose trusted grains and false claims a principal may see, by any route.
func trustScope(who Principal) acl.Scope {
	return who.rights.Holds(acl.Trust).Or(who.rights.Holds(acl.Explain))
}

// redactPillar returns a job's load, a return or an event without any pillar= argument, unless the caller may read every
// minion's pillar. It never changes m.
func (op *operation) redactPillar(m *value.Map) *value.Map {
	if m == nil || op.who.rights.Holds(acl.Pillar).All {
		return m
	}
	fields := []string{"arg", "fun_args", "data"}
	// The functions find_job and running return other jobs' loads, and a stored runner's return repeats its own.
	if strings.Contains(value.Str(m.Get("fun")), "saltutil.") || m.Text("id") == jobs.MasterID {
		fields = append(fields, "return")
	}
	m = m.Copy()
	for _, name := range fields {
		if v, ok := m.Lookup(name); ok {
			m.Set(name, jobarg.HidePillar(v, jobarg.IsField(name)))
		}
	}
	return m
}

// believedGrains returns the grains that the master goes by, without the trusted ones unless the caller may see those.
func (op *operation) believedGrains(id string, seesTrust bool) (*value.Map, error) {
	belief, err := op.pinned().Trust.Of(op.ctx, id)
	if err != nil {
		return nil, err
	}
	grains := belief.Grains
	if !seesTrust {
		grains = grains.Copy()
		for key := range belief.Trusted.All() {
			grains.Delete(key)
		}
	}
	return grains, nil
}

// trustActions are those whose details in the audit log quote trusted grains.
var trustActions = []string{"trust.set", "trust.sign", "token.create", "refused.false_claim"}

func (op *operation) redactRecord(record *client.AuditRecord) error {
	if !slices.Contains(trustActions, record.Action) {
		return nil
	}
	minion := record.Subject
	if record.Action == "token.create" {
		minion = ""
	}
	sees, err := op.covers(trustScope(op.who.Principal), minion)
	if !sees {
		record.Detail = hidden
	}
	return err
}
