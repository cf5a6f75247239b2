package preview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/value"
)

// These are the callbacks and the runners that only read. A minion's pillar is not among them: it would come from the served
// tree, whose Python is not guarded.
var (
	readingCallbacks = strings.Fields(`minions.match minions.connected minions.grains minions.mine keys.find print`)
	readingRunners   = strings.Fields(`mine.get cache.grains cache.mine manage.present manage.alived manage.not_present match.compound_matches`)
)

// guard keeps a tree that is only being tried from running jobs, changing keys or raising events.
func (s *side) guard(minion string, answer pillar.Answer) pillar.Answer {
	return func(ctx context.Context, name string, args *value.Map) (any, error) {
		reads, asked := slices.Contains(readingCallbacks, name), fmt.Sprintf("%.60q", name)
		if name == "functions.call" {
			reads = args.Text("table") == "runner" && slices.Contains(readingRunners, args.Text("fun")) && value.Truth(args.Get("wait"))
			asked = fmt.Sprintf("the %.10s %.60q", args.Text("table"), args.Text("fun"))
		}
		if reads {
			return answer(ctx, name, args)
		}
		s.heldBack.Store(minion, asked)
		return nil, refusal.New(refusal.NotAllowed, "%s is not run while a tree is checked", asked)
	}
}
