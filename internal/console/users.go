package console

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/yaml"
)

// listUsers gives each user's rights as YAML, by name.
func listUsers(r *route.Request) (any, error) {
	users, err := r.Caller.Users().List(r.Ctx)
	for name := range users.All() {
		user, text := users.Map(name), ""
		if rights := user.List("rights"); len(rights) > 0 {
			text = yaml.Dump(rights, yaml.DumpOptions{Width: -1})
		}
		user.Set("rights", text)
	}
	return users, err
}

func addUser(r *route.Request) (any, error) {
	fields, err := userFields(r)
	if err != nil {
		return nil, err
	}
	return nil, r.Caller.Users().Add(r.Ctx, r.Path("name"), fields)
}

func changeUser(r *route.Request) (any, error) {
	fields, err := userFields(r)
	if err != nil {
		return nil, err
	}
	return nil, r.Caller.Users().Update(r.Ctx, r.Path("name"), fields)
}

// userFields reads a user's password and rights. The rights are text, as `master user --rights` takes it.
func userFields(r *route.Request) (*value.Map, error) {
	fields := &value.Map{}
	if err := r.Decode(fields); err != nil || !fields.Has("rights") {
		return fields, err
	}
	text, ok := fields.Get("rights").(string)
	if !ok || len(text) > maxFormText {
		return nil, refusal.Invalidf("the rights are a text of at most %d KiB", maxFormText>>10)
	}
	rights, err := client.ParseRights(text)
	if err != nil {
		return nil, refusal.Invalidf("the rights: %v", err)
	}
	fields.Set("rights", rights)
	return fields, nil
}
