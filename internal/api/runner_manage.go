package api

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"strait/internal/jobs"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// saltRelease is the release of Salt whose master this one stands in for.
const saltRelease = "3008.6"

func manageRunners() map[string]function {
	const pinging = "tgt=* tgt_type=glob timeout= gather_job_timeout="
	const presence = "subset= show_ip=False"
	return map[string]function{
		"manage.status":      {"output=True " + pinging, "Ping minions, and list those that are up and those that are down.", manageStatus},
		"manage.up":          {pinging, "List the minions that answer a ping.", manageUp},
		"manage.down":        {"removekeys=False " + pinging, "List the minions that do not answer a ping.", manageDown},
		"manage.present":     {presence, "List the minions that are connected, without asking them.", managePresent},
		"manage.alived":      {presence, "The same as manage.present.", managePresent},
		"manage.not_present": {presence, "List the accepted minions that are not connected.", manageNotPresent},
		"manage.versions":    {"", "List minions by how their release compares with Salt " + saltRelease + ".", manageVersions},
	}
}

func (r *request) status(args *value.Map) (up, down []string, err error) {
	like := master.Call{Selector: parseSelector(args)}
	var errTimeout, errGather error
	like.Timeout, errTimeout = seconds(args, "timeout")
	like.Gather, errGather = seconds(args, "gather_job_timeout")
	minions, err := r.resolveInReach(like.Selector)
	if err := errors.Join(errTimeout, errGather, err); err != nil {
		return nil, nil, err
	}
	return r.ping(like, minions)
}

func manageStatus(r *request, args *value.Map) (any, error) {
	up, down, err := r.status(args)
	return value.MapOf("up", up, "down", down), err
}

func manageUp(r *request, args *value.Map) (any, error) {
	up, _, err := r.status(args)
	return value.List(up), err
}

func manageDown(r *request, args *value.Map) (any, error) {
	_, down, err := r.status(args)
	if err != nil || !isTrue(args.Get("removekeys")) {
		return value.List(down), err
	}
	keys := make([]Key, len(down))
	for i, id := range down {
		keys[i] = Key{ID: id, State: store.Accepted}
	}
	if err = r.authorizeKeys(master.Delete, keys); err == nil {
		_, err = r.changeKeys(master.Delete, keys)
	}
	return value.List(down), err
}

// presence returns the addresses of the minions that are connected, and the ids of the others.
func (r *request) presence(args *value.Map) (present *value.Map, absent []any, err error) {
	wanted := everyMinion
	if subset := args.Get("subset"); subset != nil {
		wanted = listOf(words(subset))
	}
	minions, err := r.resolveInReach(wanted)
	if err != nil {
		return nil, nil, err
	}
	addresses, err := r.tenant.Present(r.ctx)
	present, absent = &value.Map{}, []any{}
	for _, id := range minions {
		if address, ok := addresses[id]; ok {
			present.Set(id, address.String())
		} else {
			absent = append(absent, id)
		}
	}
	return present, absent, err
}

func managePresent(r *request, args *value.Map) (any, error) {
	present, _, err := r.presence(args)
	if isTrue(args.Get("show_ip")) {
		return present, err
	}
	return append([]any{}, present.Keys()...), err
}

func manageNotPresent(r *request, args *value.Map) (any, error) {
	_, absent, err := r.presence(args)
	return absent, err
}

// askAll runs a harmless function on every minion in the caller's reach.
func (r *request) askAll(fun string, each func(jobs.Outcome)) error {
	minions, err := r.resolveInReach(everyMinion)
	if err != nil {
		return err
	}
	return r.ask(fun, master.Call{Selector: everyMinion}, minions, each)
}

func manageVersions(r *request, _ *value.Map) (any, error) {
	versions := map[string]any{}
	err := r.askAll("test.version", func(answer jobs.Outcome) {
		if versions[answer.Minion] = false; answer.Result != nil && Retcode(answer.Result) == 0 {
			versions[answer.Minion] = value.Str(answer.Result.Get("return"))
		}
	})
	labels := map[int]string{-1: "Minion requires update", 0: "Up to date", 1: "Minion newer than master"}
	report := &value.Map{}
	for _, id := range slices.Sorted(maps.Keys(versions)) {
		label := "Minion offline"
		if version, ok := versions[id].(string); ok {
			label = labels[slices.Compare(releaseNumbers(version), releaseNumbers(saltRelease))]
		}
		if !report.Has(label) {
			report.Set(label, &value.Map{})
		}
		report.Map(label).Set(id, versions[id])
	}
	report.Set("Master", saltRelease)
	return report, err
}

var release = regexp.MustCompile(`^v?(\d+)(?:\.(\d+))?`)

func releaseNumbers(version string) []int {
	found := release.FindStringSubmatch(version)
	if found == nil {
		return nil
	}
	major, _ := strconv.Atoi(found[1])
	minor, _ := strconv.Atoi(found[2]) // 3005 has none
	return []int{major, minor}
}
