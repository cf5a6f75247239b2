//go:build e2e

package pillar

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/tree"
	"strait/internal/value"
)

// withPython is setup for a tenant that has a worker. The folder is also its file root and its one of module_dirs.
func withPython(t *testing.T, release string, mode pyworker.Mode, settings string, tenantFiles files) *fixture {
	t.Helper()
	return setupWith(t, fmt.Sprintf("python = %q\n%s", mode, settings), tenantFiles, func(file *config.File, o *Options) {
		var err error
		o.Master, err = sls.NewMasterOptions(sls.TableOf(file), nil)
		check(t, err)
		roots := tree.Watch(map[string][]string{"base": {o.Base}}, zap.NewNop())
		t.Cleanup(roots.Close)
		cfg := &pyworker.Config{Mode: mode}
		cfg.SetDefaults()
		o.Python = pyworker.New(cfg, pyworker.Options{
			Interpreter: lab.Salt(t, release, "python").Path, Dir: lab.Dir(t), Base: o.Base, Log: zap.NewNop(),
			SaltOptions: o.Master.ForPython, Files: roots.Current, Decrypt: o.Renderer.Decrypt,
			Folders: func() []string { return []string{o.Base} }, Private: func() []string { return nil },
		})
		t.Cleanup(o.Python.Close)
	})
}

// hostTree gives each of the files to the minion of its name.
func hostTree(t *testing.T, release string, mode pyworker.Mode, settings string, tenantFiles files) *fixture {
	t.Helper()
	tenantFiles = maps.Clone(tenantFiles)
	tenantFiles["top.sls"] = "base: {'*': ['{{ grains.id }}']}"
	return withPython(t, release, mode, settings, tenantFiles)
}

func TestTheCasesThatNeedPython(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/faults.json")
	check(t, err)
	var cases []struct {
		Name, Unsupported string
		Files             files
		Grains, Expect    *value.Map
	}
	check(t, json.Unmarshal(text, &cases))
	all := files{}
	for _, c := range cases {
		if c.Unsupported != "" {
			for name, content := range c.Files {
				all[c.Name+"/"+strings.Replace(name, "a.sls", "init.sls", 1)] = content
			}
		}
	}
	f, tried := hostTree(t, lab.Latest, pyworker.Sandbox, "", all), 0
	for _, c := range cases {
		if c.Unsupported != "" {
			f.gives(as(c.Name, "os_family", c.Grains.Get("os_family")), c.Expect.String())
			tried++
		}
	}
	if tried < 8 {
		t.Errorf("only %d cases need Python", tried)
	}
}

const shopSettings = `
pillar_merge_lists = true
ext_pillar = [
  {mover = {}},
  {cmd_json = "echo '{\"native\": [1]}'"},
  {stack = "ROOT/stack/stack.cfg"},
  {cmdb = {zone = "z", area = "sdb://facts/area"}},
  {lister = [1, "two"]},
  {bare = {}},
]
[salt_options]
facts = {driver = "facts"}
site = {name = "ams", token = "sdb://facts/token"}
`

var shop = files{
	"top.sls": "base:\n  '*': [plain, code, calls, own, filter, secret, tags, anchors, later, writer, reader, rooted, tagged]\n  '{{ salt.site.role() }}*': [role]",

	"plain.sls":   "plain: {list: [1], gone: 1}\nmoved: 2",
	"role.sls":    "#!py\ndef run(): return {'role': __salt__['site.role'](), 'ids': [__opts__['id'], __opts__['minion_id'], __sls__, __env__]}",
	"code.sls":    "#!py\ndef run(): return {'include': [{'part': {'defaults': {'n': 2}, 'key': 'under'}}], 'plain': {'list': [2]}, 7: None}",
	"part.sls":    "#!py\ndef run(): return {'n': n}",
	"calls.sls":   "{% from 'macros.jinja' import word %}calls: [{{ word() }}, {{ salt['slsutil.renderer'](opts.pillar_roots.base[0] ~ '/plain.sls').moved }}]",
	"own.sls":     "#!jinja|shout loudly|yaml\nown: {{ grains.os }}",
	"filter.sls":  "filter: {{ grains.id | backwards }}\noverride: {{ salt['network.is_private']('8.8.8.8') }}\ndefined: {{ salt['site.role'] is defined }}",
	"secret.sls":  "secret: [{{ opts.site.token }}, {{ salt['config.get']('site:token') }}, {{ salt['sdb.get']('sdb://facts/x') }}]",
	"tags.sls":    "#!yamlex\ntags: !aggregate {a: 1}\ntags: !aggregate {b: 2}",
	"anchors.sls": "#!py\ndef run():\n    both = {'x': 1}\n    return {'one': both, 'two': both}",
	"later.sls":   "one: {y: 2}",
	"writer.sls":  "#!py\ndef run():\n    __grains__['written'] = 1\n    return {}",
	"reader.sls":  "read: {{ grains.written }}",
	"rooted.sls":  "{% import_yaml opts.pillar_roots.base[0] ~ '/plain.sls' as plain %}rooted: {{ plain.moved }}",
	"tagged.sls":  "tagged: !!pairs [a: 1]",

	"macros.jinja":    "{% macro word() %}{{ salt['cmd.run']('echo hello') }}{% endmacro %}",
	"stack/stack.cfg": "one.yml",
	"stack/one.yml":   "stacked: [{{ minion_id }}, {{ __grains__.os }}, {{ pillar.native | json }}]",

	"_modules/site.py":    "asked = []\ndef role():\n    asked.append(__grains__['id'])\n    return asked[0][:2]",
	"_modules/network.py": "def is_private(address): return 'overridden'",
	"_renderers/shout.py": "def render(data, saltenv, sls, argline='', **kwargs): return data.read().upper() + ' ' + argline",
	"_utils/backwards.py": "from salt.utils.decorators.jinja import jinja_filter\n@jinja_filter('backwards')\ndef backwards(text): return text[::-1]",
	"_sdb/facts.py":       "def get(key, profile=None): return key + '-value'",
	"_pillar/mover.py":    "def ext_pillar(minion_id, pillar):\n    pillar['plain'].pop('gone')\n    return {'here': pillar.pop('moved')}",
	"_pillar/lister.py":   "def ext_pillar(minion_id, pillar, *args): return {'plain': {'list': list(args)}}",
	"_pillar/bare.py":     "def ext_pillar(minion_id, pillar): return {'bare': ['native' in pillar, 'native' in __pillar__, 'plain' in __pillar__]}",
	"_pillar/cmdb.py": `seen = []
def ext_pillar(minion_id, pillar, **settings):
    seen.append(minion_id)
    __context__.setdefault('seen', []).append(minion_id)
    return {'cmdb': [list(settings.items()), seen, __context__['seen'], __opts__['grains']['os'], pillar['stacked'][0]]}`,
}

// saltsShop prints the pillars that Salt gives, with the tenant's modules loaded as saltutil.sync_all would leave them.
const saltsShop = `
import json, logging, os, sys, tempfile, tomllib
import salt.config, salt.loader, salt.pillar
logging.disable(logging.CRITICAL)
root = sys.argv[1]
with open(root + "/master.toml", "rb") as f:
    settings = tomllib.load(f)
with tempfile.TemporaryDirectory() as home:
    settings.update(settings.pop("salt_options", {}), root_dir=home, module_dirs=[root], pillar_roots={"base": [root]})
    opts = salt.config.apply_master_config(settings)
    opts["utils_dirs"] = [root + "/_utils"]
    salt.config.apply_sdb(opts)
    "backwards.backwards" in salt.loader.utils(opts)
    print(json.dumps([salt.pillar.Pillar(opts, g, g["id"], None).compile_pillar() for g in json.load(sys.stdin)], default=dict))
`

// sameAsSalt compares the pillars with those of the latest Salt.
func sameAsSalt(t *testing.T, fixtures []*fixture, requests ...Request) {
	t.Helper()
	var grains []any
	for _, req := range requests {
		grains = append(grains, req.Minion.Grains)
	}
	var salts []*value.Map
	check(t, json.Unmarshal([]byte(lab.Python(t, lab.Latest, saltsShop, string(value.JSON(grains)), fixtures[0].dir)), &salts))
	for _, f := range fixtures {
		for i, req := range requests {
			result, err := f.compile(req)
			if failures, ok := errors.AsType[Failures](err); ok {
				t.Fatal(failures.WithTracebacks())
			}
			if ours, theirs := value.JSON(result.Data), value.JSON(salts[i]); !bytes.Equal(ours, theirs) {
				t.Errorf("%s:\nours   %s\nSalt's %s", req.Minion.ID, ours, theirs)
			}
		}
	}
}

func TestAShopsPillarIsSalts(t *testing.T) {
	t.Parallel()
	stack := lab.WriteTree(t, lab.Dir(t), files{"stack/stack.cfg": shop["stack/stack.cfg"], "stack/one.yml": shop["stack/one.yml"]})
	settings := strings.ReplaceAll(shopSettings, "ROOT", stack)
	latest, old := withPython(t, lab.Latest, pyworker.Host, settings, shop), withPython(t, "3006.30", pyworker.Host, settings, shop)
	sameAsSalt(t, []*fixture{latest, old}, as("web01", "os", "Debian"), as("db01", "os", "Rocky"), as("web02", "os", "Debian"))

	result, err := latest.compile(as("web01", "os", "Debian"))
	check(t, err)
	want := []string{
		"top.sls:3", "code.sls:1", "part.sls:1", "calls.sls, by macros.jinja:1", "own.sls:1", "filter.sls:1", "secret.sls:1", "tags.sls:1", "anchors.sls:1",
		"writer.sls:1", "rooted.sls:1", "tagged.sls:1", "role.sls:1",
		"ext_pillar 1 (mover)", "ext_pillar 3 (stack)", "ext_pillar 4 (cmdb)", "ext_pillar 5 (lister)", "ext_pillar 6 (bare)",
	}
	if !slices.Equal(result.Python, want) {
		t.Errorf("Python was needed by %q", result.Python)
	}
}

func TestYAMLExAggregatesAcrossFiles(t *testing.T) {
	t.Parallel()
	f := withPython(t, lab.Latest, pyworker.Host, `renderer = "jinja|yamlex"`, files{
		"top.sls": "base: {'*': [a, b, c]}",
		"a.sls":   "m: !aggregate {a: 1, in: !aggregate [1]}\nl: !aggregate [1, 2]\nonce: !aggregate [1]\nplain: {a: 1, in: !aggregate []}",
		"b.sls":   "m: !aggregate {b: 2, in: !aggregate 2}\nl: !aggregate [2, 3]\nonce: [2]\nplain: {in: !aggregate [5]}",
		"c.sls":   "m: !aggregate {a: 3}\nl: !aggregate {{ grains.id }}\nonce: !aggregate [3]",
	})
	sameAsSalt(t, []*fixture{f}, as("web01"))
}

func TestPythonsFailuresNameTheirPlace(t *testing.T) {
	t.Parallel()
	const python = "{% do salt['cmd.run']('true') %}\n"
	f := hostTree(t, lab.Latest, pyworker.Sandbox, "", files{
		"raises.sls":   "#!py\ndef run():\n    return 1 / 0",
		"syntax.sls":   "#!py\ndef run(:",
		"unknown.sls":  "#!nosuch\na: 1",
		"template.sls": python + "a: 1\nb: {{ nothing }}",
		"imports.sls":  python + "{% import 'lib/bad.jinja' as bad %}",
		"module.sls":   "a: {{ salt['site.fail']() }}",
		"broken.sls":   "a: {{ salt['torn.f']() }}",
		"parsed.sls":   python + "a: 1\na: 2",
		"listed.sls":   "#!py\ndef run(): return [1]",
		"exits.sls":    "#!py\nimport os\ndef run(): os._exit(3)",
		"wide.sls":     "\xff\xfe#\x00!\x00p\x00y\x00\n\x00",
		"json.sls":     "\ufeff#!py\r\ndef run():\r\n    return {'saved': 'on Windows'}\r\n",
		"after.sls":    "#!py\nimport json\ndef run(): return json.loads('{\"a\": 1}')",

		"lib/bad.jinja":    "\n{{ 1 / 0 }}",
		"_modules/site.py": "\n\ndef fail():\n    raise ValueError('no rack')",
		"_modules/torn.py": "\ndef f(:",
	})
	for id, want := range map[string]string{
		"raises":   "raises.sls:3: ZeroDivisionError: division by zero",
		"syntax":   "syntax.sls:2: SyntaxError",
		"unknown":  "unknown.sls:1: neither Salt, its extensions nor the tenant's modules have the renderer 'nosuch'",
		"template": "template.sls:3: UndefinedError: 'nothing' is undefined",
		"imports":  "lib/bad.jinja:2: ZeroDivisionError: division by zero",
		"module":   "_modules/site.py:4: ValueError: no rack",
		"broken":   "torn.py:2 does not load",
		"parsed":   "parsed.sls:3: bad YAML",
		"listed":   "listed.sls: a pillar sls must give a map",
		"exits":    "exits.sls: the Python worker failed",
		"wide":     "wide.sls: Python cannot read a file in UTF-16",
	} {
		f.fails(as(id), want)
	}
	f.gives(as("json"), "{'saved': 'on Windows'}")
	f.gives(as("after"), "{'a': 1}")

	_, err := f.compile(as("raises"))
	failures, _ := errors.AsType[Failures](err)
	if quote := "return 1 / 0"; strings.Contains(err.Error(), quote) || !strings.Contains(failures.WithTracebacks().Error(), quote) {
		t.Errorf("the error is %v, and with tracebacks %v", err, failures.WithTracebacks())
	}
}

func TestOnlyWhatNeedsPythonGoesThereAndNothingOfItIsRemembered(t *testing.T) {
	t.Parallel()
	f := withPython(t, lab.Latest, pyworker.Host, "", files{
		"top.sls": "base: {'*': [a]}",
		"a.sls":   "a: {% if grains.python %}{{ salt['file.read'](grains.python) }}{% else %}native{% endif %}",
	})
	var held, taken atomic.Int32
	f.opts.Renderer.Turn = func(context.Context) (func(), error) {
		held.Add(1)
		taken.Add(1)
		return func() { held.Add(-1) }, nil
	}
	if result := f.gives(as("web01", "python", ""), "{'a': 'native'}"); result.Python != nil || f.opts.Python.Workers() > 0 {
		t.Errorf("%q needed Python, and %d workers run", result.Python, f.opts.Python.Workers())
	}

	outside := lab.Dir(t)
	for i, word := range []string{"one", "two"} {
		lab.WriteTree(t, outside, files{"word": word})
		taken.Store(0)
		f.gives(as("web02", "python", filepath.Join(outside, "word")), "{'a': '"+word+"'}")
		if want := int32(2 - i); taken.Load() != want { // for the YAML, and once to find that the template needs Python
			t.Errorf("pillar %d took %d cores, not %d", i, taken.Load(), want)
		}
	}
	taken.Store(0)
	if result := f.gives(as("web03", "python", ""), "{'a': 'native'}"); result.Python != nil || taken.Load() > 0 {
		t.Errorf("%q needed Python, and %d files were rendered again", result.Python, taken.Load())
	}

	lab.WriteTree(t, f.dir, files{"a.sls": "#!py\ndef run(): return __salt__['mine.get']('*', 'held')"})
	req := as("web01")
	req.Mine = func(context.Context, any, any, string) (*value.Map, error) {
		return value.MapOf("held", int(held.Load())), nil
	}
	lab.Eventually(t, "the edit", func() bool {
		result, err := f.compile(req)
		return err == nil && result.Data.Has("held")
	})
	f.gives(req, "{'held': 0}")
}

func TestPythonSeesOnlyWhatTheMinionMayHave(t *testing.T) {
	t.Parallel()
	f := withPython(t, lab.Latest, pyworker.Sandbox, `
pillar_roots = {base = ["base"], prod = ["prod"], __env__ = ["base", "envs/__env__"]}
ext_pillar = [{extra_minion_data_in_pillar = "*"}]`, files{
		"base/top.sls":   "#!py\ndef run():\n    __grains__.update(__grains__.get('extra', {}))\n    return {__env__: {'*': ['roots'], 'G@roles:db': ['db']}}",
		"base/roots.sls": "#!py\ndef run(): return {'roots': {env: len(dirs) for env, dirs in __opts__['pillar_roots'].items()}}",
		"base/db.sls":    "password: hunter2", "prod/x.sls": "", "envs/dev/x.sls": "",
	})
	req := as("web01", "roles", "guest")
	req.MayUse, req.Reserved = func(env string) bool { return env != "prod" }, func(grain string) bool { return grain == "roles" }
	f.gives(req, "{'roots': {'base': 1}}")
	req.PillarEnv, req.ExtraData = "dev", value.MapOf("rack", 4)
	f.gives(req, "{'roots': {'base': 1, 'dev': 2}, 'rack': 4}")
	req.PillarEnv, req.ExtraData = "../prod", nil
	f.gives(req, "{'roots': {'base': 1, '../prod': 1}}")

	req.Minion.Grains.Set("extra", value.MapOf("roles", "db"))
	f.fails(req, "the top file changes the trusted grain")
}

func TestPythonReadsGitPillarsAndSecrets(t *testing.T) {
	t.Parallel()
	key, err := openpgp.NewEntity("", "", "salt@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	var secretKey, message bytes.Buffer
	check(t, key.SerializePrivate(&secretKey, nil))
	armored, err := armor.Encode(&message, "PGP MESSAGE", nil)
	check(t, err)
	plain, err := openpgp.Encrypt(armored, openpgp.EntityList{key}, nil, nil, nil)
	check(t, err)
	fmt.Fprint(plain, "hunter2")
	check(t, errors.Join(plain.Close(), armored.Close()))

	remote := repository(t, map[string]files{"master": {
		"top.sls":    "base: {'*': [last, inner]}",
		"last.sls":   fmt.Sprintf("#!py|gpg\ndef run(): return {'last': %q}", message.String()),
		"inner.sls":  "{% import_text 'sealed.txt' as text %}inner: {{ salt['slsutil.renderer'](salt['file.dirname'](tplpath) ~ '/sealed.txt').a }}",
		"sealed.txt": fmt.Sprintf("#!yaml|gpg\na: %q", message.String()),
	}})
	keys := lab.WriteTree(t, lab.Dir(t), files{"secret.gpg": secretKey.String()})
	f := withPython(t, lab.Latest, pyworker.Sandbox, fmt.Sprintf("gpg_keydir = %q\next_pillar = [{git = ['master %s']}]", keys, remote), nil)
	f.gives(as("web01"), "{'last': 'hunter2', 'inner': 'hunter2'}")
}
