package pillar

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	git "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/value"
)

func TestCommandsAndTheirOrder(t *testing.T) {
	tree := files{
		"top.sls": "base:\n  '*': [a]\n  'I@from:cmdb': [b]", "a.sls": "from: tree\nsaw: {{ pillar.get('id') }}", "b.sls": "b: 1",
		"bin/cmdb": "#!/bin/sh\necho \"{\\\"from\\\": \\\"cmdb\\\", \\\"id\\\": \\\"$1\\\", \\\"args\\\": $#}\"", "more.yaml": "more: yes",
	}
	const sources = "[[ext_pillar]]\ncmd_json = 'bin/cmdb %s \"two words\"'\n[[ext_pillar]]\ncmd_yaml = ['cat', 'more.yaml']"
	f := setup(t, sources, tree)
	f.gives(as("m"), "{'from': 'cmdb', 'saw': 'None', 'id': 'm', 'args': 2, 'more': True}")
	f.gives(as("a b; $(id) '*"), `{'from': 'cmdb', 'saw': 'None', 'id': "a b; $(id) '*", 'args': 2, 'more': True}`)
	f.fails(as("--all"), "taken for an option")
	f.fails(as("../m"), "taken for a path")
	setup(t, "ext_pillar_first = true\n"+sources, tree).
		gives(as("m"), "{'from': 'tree', 'id': 'm', 'args': 2, 'more': True, 'saw': 'm', 'b': 1}")

	f = setup(t, `ext_pillar = [{cmd_yaml = "sh -c 'echo id: %s'"}]`, nil)
	f.gives(as("web-1.example.com"), "{'id': 'web-1.example.com'}")
	f.fails(as("m;id"), "taken for code")
}

func TestFailingCommandGivesNoPillar(t *testing.T) {
	for script, want := range map[string]string{
		"echo {}; echo down >&2; exit 3": `exit status 3: "down"`,
		"echo '{'":                       "cannot read what it printed",
		"echo [1]":                       "must print a map",
		"sleep 60 & sleep 60":            "no answer within 1s",
		"yes":                            "printed more than 1",
	} {
		setup(t, "ext_pillar = [{cmd_json = './cmdb'}]\next_pillar_timeout = 1\next_pillar_max_output = '1KiB'", files{
			"top.sls": "base: {'*': [a]}", "a.sls": "a: 1", "cmdb": "#!/bin/sh\n" + script,
		}).fails(as("m"), want)
	}
}

func TestBadSettings(t *testing.T) {
	for item, want := range map[string]string{
		`{cmd_json = "a", cmd_yaml = "b"}`: "a table with one key",
		`{cmd_json = "a | b"}`:             "needs a shell",
		`{cmd_json = "a 'b"}`:              "inside quotes",
		`{cmd_json = "bin/%s"}`:            "the program's name",
		`{cmd_json = 1}`:                   "must be a command line",
		`{file_tree = {rootdir = "a"}}`:    `did you mean "root_dir"`,
		`{file_tree = {}}`:                 "needs a root_dir",
		`{nodegroups = {pillar_name = 1}}`: "must be a string",
	} {
		dir := lab.WriteTree(t, t.TempDir(), files{"c.toml": "\next_pillar = [" + item + "]"})
		_, err := config.Load(filepath.Join(dir, "c.toml"), &Config{})
		if err == nil || !strings.Contains(err.Error(), "c.toml:2: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %s", item, err, want)
		}
	}
}

func TestFileTreeAndNodegroups(t *testing.T) {
	f := setup(t, `nodegroups = {web = "web*", db = "db*"}
ext_pillar = [{nodegroups = {}}, {file_tree = {root_dir = "ft", keep_newline = ["*.pem"]}}]`, files{
		"ft/nodegroups/web/tls/ca": "group\n", "ft/nodegroups/web/tls/key.pem": "group\n", "ft/nodegroups/db/password": "x",
		"ft/hosts/web1/tls/key.pem": "own\n", "ft/hosts/web1/tls.der": "\xff", "ft/hosts/web10/other": "x",
	})
	check(t, os.Symlink("../web10", filepath.Join(f.dir, "ft/hosts/web1/link")))
	f.gives(as("web1"), `{'nodegroups': ['web'], 'tls': {'ca': 'group', 'key.pem': 'own\n'}, 'link': {}, 'tls.der': b'\xff'}`)
	for _, id := range []string{"other", "..", "../nodegroups/db", "*", ""} {
		f.gives(as(id), "{'nodegroups': []}")
	}

	setup(t, `ext_pillar = [{file_tree = {root_dir = "ft", template = true, render_default = "jinja"}}]`,
		files{"ft/hosts/m/motd": "I am {{ grains.id }}"}).gives(as("m"), "{'motd': 'I am m'}")
}

// repository makes a git repository with one commit for each branch, and returns its folder.
func repository(t *testing.T, branches map[string]files) string {
	t.Helper()
	dir := t.TempDir()
	repo, err := git.PlainInit(dir, false)
	check(t, err)
	work, err := repo.Worktree()
	check(t, err)
	heads := map[string]plumbing.Hash{}
	for branch, content := range branches {
		lab.WriteTree(t, dir, content)
		check(t, work.AddGlob("."))
		heads[branch], err = work.Commit(branch, &git.CommitOptions{Author: &object.Signature{Name: "test"}})
		check(t, err)
	}
	for branch, head := range heads {
		check(t, repo.Storer.SetReference(plumbing.NewHashReference(plumbing.NewBranchReferenceName(branch), head)))
	}
	return dir
}

func TestGit(t *testing.T) {
	one := repository(t, map[string]files{
		"master": {"top.sls": "{{ saltenv }}: {'*': [a]}", "a.sls": "one: {{ saltenv }}"},
		"prod":   {"top.sls": "{{ saltenv }}: {'*': [a]}", "a.sls": "secret: {{ saltenv }}"},
	})
	two := repository(t, map[string]files{"master": {"top.sls": "base: {'*': [b]}", "b.sls": "include: [{a: {key: lent}}]"}})
	prod, hidden := as("m"), as("m")
	prod.PillarEnv, hidden.MayUse = "prod", func(env string) bool { return env != "prod" }

	f := setup(t, `ext_pillar = [{git = ["master `+one+`", "prod `+one+`", "master `+two+`"]}]`, nil)
	check(t, f.Update(t.Context()))
	f.gives(as("m"), "{'one': 'base', 'secret': 'prod', 'lent': {'one': 'base'}}")
	f.gives(prod, "{'secret': 'prod'}")
	f.gives(hidden, "{'one': 'base', 'lent': {'one': 'base'}}")

	f = setup(t, `ext_pillar = [{git = "__env__ `+one+`"}]`, nil)
	f.gives(as("m"), "{'one': 'base'}")
	f.gives(prod, "{'secret': 'prod'}")
	hidden.SaltEnv = "prod"
	f.gives(hidden, "{}")

	setup(t, `ext_pillar = [{git = "master `+one+`/gone"}]`, nil).fails(as("m"), "ext_pillar 1 (git): ")
}

func TestDecryptPillar(t *testing.T) {
	entity, err := openpgp.NewEntity("test", "", "", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	var key, message bytes.Buffer
	check(t, entity.SerializePrivate(&key, nil))
	armored, err := armor.Encode(&message, "PGP MESSAGE", nil)
	check(t, err)
	plain, err := openpgp.Encrypt(armored, openpgp.EntityList{entity}, nil, nil, nil)
	check(t, err)
	_, err = plain.Write([]byte("hunter2"))
	check(t, err)
	check(t, plain.Close())
	check(t, armored.Close())

	f := setup(t, "gpg_keydir = 'keys'\ndecrypt_pillar = ['app:secrets', 'absent:key']", files{
		"keys/secring.gpg": key.String(), "top.sls": "base: {'*': [a]}",
		"a.sls": "app: {secrets: {db: " + string(value.JSON(message.String())) + "}}",
	})
	f.gives(as("m"), "{'app': {'secrets': {'db': 'hunter2'}}}")

	req := as("m")
	req.Override = value.MapOf("app", value.MapOf("secrets", value.MapOf("db", message.String())))
	f.gives(req, req.Override.String())
}
