package runner

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/publish"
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

func ping(c call) (up, down []string, err error) {
	timeout, errTimeout := field.Seconds(c.args, "timeout")
	gather, errGather := field.Seconds(c.args, "gather_job_timeout")
	if err := errors.Join(errTimeout, errGather); err != nil {
		return nil, nil, err
	}
	return c.Ping(publish.ParseSelector(c.args), timeout, gather)
}

func manageStatus(c call) (any, error) {
	up, down, err := ping(c)
	return value.MapOf("up", up, "down", down), err
}

func manageUp(c call) (any, error) {
	up, _, err := ping(c)
	return value.List(up), err
}

func manageDown(c call) (any, error) {
	_, down, err := ping(c)
	if err != nil || !field.IsTrue(c.args.Get("removekeys")) {
		return value.List(down), err
	}
	keys := make([]client.Key, len(down))
	for i, id := range down {
		keys[i] = client.Key{ID: id, State: client.Accepted}
	}
	_, err = c.Keys().Change(client.Delete, keys)
	return value.List(down), err
}

// presence returns the addresses of the minions that are connected, and the ids of the others.
func presence(c call) (present *value.Map, absent []any, err error) {
	wanted := publish.EveryMinion
	if subset := c.args.Get("subset"); subset != nil {
		wanted = publish.ListOf(field.Words(subset))
	}
	minions, addresses, err := c.Presence(wanted)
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

func managePresent(c call) (any, error) {
	present, _, err := presence(c)
	if field.IsTrue(c.args.Get("show_ip")) {
		return present, err
	}
	return append([]any{}, present.Keys()...), err
}

func manageNotPresent(c call) (any, error) {
	_, absent, err := presence(c)
	return absent, err
}

func manageVersions(c call) (any, error) {
	versions := map[string]any{}
	err := c.AskAll("test.version", func(answer ops.Outcome) {
		versions[answer.Minion] = false
		if answer.Result != nil && jobs.Retcode(answer.Result) == 0 {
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
