package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/pyre"
	"strait/internal/value"
)

// keysPerRequest keeps a change of many keys below the API's limit on a body.
const keysPerRequest = 10_000

// keyActions are in the order in which Salt looks for one. Each has a flag that takes a glob, and one for all keys.
var keyActions = []struct{ name, letter, help, helpAll string }{
	{"list", "l", "list the keys in a `STATE`: accepted, unaccepted, rejected, denied or all", "list all keys"},
	{"print", "p", "print the keys that match a `GLOB`", "print all keys"},
	{"accept", "a", "accept the pending keys that match a `GLOB`", "accept all pending keys"},
	{"reject", "r", "reject the pending keys that match a `GLOB`", "reject all pending keys"},
	{"delete", "d", "delete the keys that match a `GLOB`", "delete all keys"},
	{"finger", "f", "print the fingerprints of the keys that match a `GLOB`", "print all fingerprints, the master's too"},
}

var aroundComma = regexp.MustCompile(` *, *`)

type keyCommand struct {
	display
	yes, quiet, includeAll bool
	include                map[client.KeyState]*bool

	ctx context.Context
	api *client.Client
}

func (a *app) keyCommand() *cobra.Command {
	k := &keyCommand{include: map[client.KeyState]*bool{}}
	cmd := &cobra.Command{
		Use:     "key",
		Short:   "List, accept, reject and delete minions' keys, as salt-key does",
		Example: "  master key -L\n  master key -f web01\n  master key -y -a 'web*'",
	}
	flags := cmd.Flags()
	for _, action := range keyActions {
		flags.StringP(action.name, action.letter, "", action.help)
		flags.BoolP(action.name+"-all", strings.ToUpper(action.letter), false, action.helpAll)
	}
	for _, state := range client.KeyStates[1:] {
		k.include[state] = flags.Bool("include-"+string(state), false, "act on "+string(state)+" keys too")
	}
	flags.BoolVar(&k.includeAll, "include-all", false, "also accept rejected keys, or reject accepted ones")
	flags.BoolVarP(&k.yes, "yes", "y", false, "do not ask")
	flags.BoolVarP(&k.quiet, "quiet", "q", false, "list no keys")
	ignore(flags, "rotate-aes-key", "preserve-minions")
	k.addFlags(cmd)
	var maker keyMaker
	maker.addFlags(cmd)
	a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if len(args) > 0 && cmd.Flags().Lookup(args[0]) != nil {
			return misuse("as in salt-key, %s is a flag: write --%[1]s", args[0])
		} else if len(args) > 0 {
			return misuse("%q is not a flag; quote a glob, and join several with commas", args[0])
		}
		k.ctx, k.api = cmd.Context(), api
		return k.with(cmd, api, func() error { return k.run(cmd) })
	})
	connected := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("gen-keys") {
			return maker.write(cmd)
		}
		return connected(cmd, args)
	}
	return cmd
}

func (k *keyCommand) run(cmd *cobra.Command) error {
	for _, action := range keyActions {
		match := aroundComma.ReplaceAllString(cmd.Flag(action.name).Value.String(), ",")
		if match == "" && cmd.Flag(action.name+"-all").Value.String() != "true" {
			continue
		}
		switch action.name {
		case "list":
			return k.list(cmp.Or(match, "all"))
		case "print", "finger":
			return k.print(cmp.Or(match, "*"), action.name == "finger")
		}
		return k.change(client.KeyAct(action.name), cmp.Or(match, "*"), cmd.InOrStdin())
	}
	return k.list("all")
}

func (k *keyCommand) find(match string, states []client.KeyState, withText bool) (keys []client.Key, err error) {
	var names []string
	for _, state := range states {
		names = append(names, string(state))
	}
	query := url.Values{"match": {match}, "state": {strings.Join(names, ",")}, "pub": {fmt.Sprint(withText)}}
	err = k.api.Call(k.ctx, "GET", "keys?"+query.Encode(), nil, &keys)
	return keys, err
}

func (k *keyCommand) showKeys(byState *value.Map) error {
	if k.quiet && k.name == "" {
		return nil
	}
	return k.show(byState, "key", false)
}

func (k *keyCommand) list(which string) error {
	states, ok := client.StatesNamed(which)
	if !ok {
		return misuse("--list takes accepted, unaccepted, rejected, denied or all, not %q", which)
	}
	keys, err := k.find("*", states, false)
	if err != nil {
		return err
	}
	return k.showKeys(client.ListKeys(keys, states, true))
}

func (k *keyCommand) print(match string, fingerprints bool) error {
	keys, err := k.find(match, client.KeyStates, !fingerprints)
	if err != nil {
		return err
	}
	shown := client.DetailKeys(keys)
	if fingerprints {
		local := &value.Map{}
		if err := k.api.Call(k.ctx, "GET", "keys/local", nil, local); err != nil {
			return err
		}
		for _, name := range local.Keys() {
			if !slices.ContainsFunc(strings.Split(match, ","), func(glob string) bool { return pyre.NewGlob(glob).Match(value.Str(name)) }) {
				local.Delete(name)
			}
		}
		if local.Len() > 0 {
			shown.Set("local", local)
		}
	}
	return k.showKeys(shown)
}

// statesFor returns the states of the keys that an act is for.
func (k *keyCommand) statesFor(act client.KeyAct) []client.KeyState {
	states := []client.KeyState{client.Pending}
	if act == client.Accept && (k.includeAll || *k.include[client.Rejected]) {
		states = append(states, client.Rejected)
	}
	if act == client.Reject && (k.includeAll || *k.include[client.Accepted]) {
		states = append(states, client.Accepted)
	}
	if *k.include[client.Denied] {
		states = append(states, client.Denied)
	}
	return states
}

// change acts only on the very keys that it has shown: one that is swapped while it asks is left alone.
func (k *keyCommand) change(act client.KeyAct, match string, answers io.Reader) error {
	states, done := k.statesFor(act), strings.TrimSuffix(string(act), "e")+"ed"
	named := describeStates(states)
	if act == client.Delete {
		states = client.KeyStates
	}
	keys, err := k.find(match, states, false)
	if err != nil {
		return err
	}
	// A master that does not know the parameter gives every state.
	keys = slices.DeleteFunc(keys, func(key client.Key) bool { return !slices.Contains(states, key.State) })
	slices.SortStableFunc(keys, func(a, b client.Key) int { return slices.Index(states, a.State) - slices.Index(states, b.State) })
	if len(keys) == 0 {
		k.say("The key glob '%s' does not match any %s keys.", match, named)
		return nil
	}
	k.warnOfUnmatched(match, keys, act)
	k.say("The following keys are going to be %s:", done)
	if err := k.showKeys(client.ListKeys(keys, states, false)); err != nil {
		return err
	}
	if !k.yes {
		if agreed, err := prompt(k.ctx, answers, k.stdout, act != client.Delete); !agreed {
			return err
		}
	}
	missed := len(keys)
	for some := range slices.Chunk(keys, keysPerRequest) {
		var changed []client.Key
		if err := k.api.Call(k.ctx, "POST", "keys/"+string(act), some, &changed); err != nil {
			return err
		}
		for _, key := range changed {
			k.say("Key for minion %s %s.", key.ID, done)
		}
		missed -= len(changed)
	}
	if missed > 0 {
		return fmt.Errorf("%d of the keys had changed since they were shown, and were not %s", missed, done)
	}
	return nil
}

// warnOfUnmatched names the ids of a list that have none of the keys, which Salt passes over in silence.
func (k *keyCommand) warnOfUnmatched(match string, keys []client.Key, act client.KeyAct) {
	found := map[string]bool{}
	for _, key := range keys {
		found[key.ID] = true
	}
	for id := range strings.SplitSeq(match, ",") {
		if id != "" && !pyre.IsGlob(id) && !found[id] {
			fmt.Fprintf(k.stderr, "warning: %q has no key to %s\n", id, act)
		}
	}
}

func describeStates(states []client.KeyState) string {
	names := []string{"unaccepted"}
	for _, state := range states[1:] {
		names = append(names, string(state))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " or " + names[last]
	}
	return names[0]
}
