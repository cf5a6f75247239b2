package runner

import (
	"context"
	"errors"

	"strait/internal/ops"
	"strait/internal/pillar"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

// answerFromCaches answers the callbacks for what salt-master keeps in its folders: keys, grains, pillars and the mine.
func answerFromCaches(ctx context.Context, script ops.Script, name string, args *value.Map) (any, error) {
	id := args.Text("id")
	switch name {
	case "minions.match":
		minions, err := script.Match(ctx, publish.ParseSelector(args))
		return value.List(minions), err
	case "minions.connected":
		addresses, err := script.Connected(ctx)
		connected := &value.Map{}
		for id, address := range addresses {
			connected.Set(id, address.String())
		}
		return connected, err
	case "minions.grains":
		return orNone(script.Grains(ctx, id))
	case "minions.mine":
		return orNone(script.Mine(ctx, id))
	case "minions.pillar":
		if value.Truth(args.Get("cached")) && script.IsPillarOf(id) {
			return nil, nil // as in Salt before its first pillar; to compile it would never end
		}
		query := pillar.Query{SaltEnv: args.Text("saltenv"), PillarEnv: args.Text("pillarenv"), Override: args.Map("override")}
		result, err := script.Pillar(ctx, id, value.Truth(args.Get("own")), args.Map("grains"), query)
		if failures, failed := errors.AsType[pillar.Failures](err); failed {
			return value.MapOf("_errors", faultTexts(failures)), nil
		} else if err != nil {
			return nil, err
		}
		return result.Answer, nil
	case "keys.find":
		keys, err := script.FindKeys(ctx, id)
		found := make([]any, len(keys))
		for i, key := range keys {
			found[i] = value.MapOf("id", key.ID, "state", string(key.State), "pub", key.PublicKey)
		}
		return found, err
	}
	return nil, refusal.Invalidf("%.80q cannot be asked of the master", name)
}

// orNone gives Python None for a nil map, which would otherwise be an empty one.
func orNone(m *value.Map, err error) (any, error) {
	if m == nil {
		return nil, err
	}
	return m, err
}
