//go:build e2e

package pyworker_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/pyworker"
	"strait/internal/pyworker/pyworkertest"
	"strait/internal/refusal"
	"strait/internal/value"
)

// probe is a tenant's module that runs the test's Python. What the code leaves in "out" is the result.
const probe = `
import os, sys, time
from strait_worker.calls import current

def run(code):
    names = dict(globals(), out=None)
    exec(code, names)
    return names["out"]

def divide(n):
    return 1 / n
`

func newTenant(t *testing.T, o pyworkertest.Options) *pyworkertest.Tenant {
	if o.Files == nil {
		o.Files = map[string]string{}
	}
	o.Files["_modules/probe.py"] = probe
	return pyworkertest.New(t, o)
}

func function(name string, args ...any) pyworker.Call {
	return pyworker.Call{Handler: "module.call", Args: value.MapOf("function", name, "args", args), Timeout: lab.Timeout}
}

func code(text string) pyworker.Call { return function("probe.run", text) }

func expect(t *testing.T, tenant *pyworkertest.Tenant, c pyworker.Call, want string) {
	t.Helper()
	got, err := tenant.Call(t.Context(), c)
	if raised, ok := errors.AsType[*pyworker.Error](err); ok {
		t.Log(raised.Traceback)
	}
	if err != nil || value.Repr(got) != want {
		t.Errorf("%v\ngave %s, %v\nwant %s", c.Args, value.Repr(got), err, want)
	}
}

func TestEachRelease(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"3006.4", "3007.17", lab.Latest} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			extensions := lab.WriteTree(t, lab.Dir(t), map[string]string{"modules/ext.py": "def name(): return 'ext'\n"})
			tenant := newTenant(t, pyworkertest.Options{
				Release: release, SaltOptions: value.MapOf("site", value.MapOf("name", "ams")),
				Config: pyworker.Config{ExtensionModules: extensions},
				Files: map[string]string{
					"motd": "hello\n", "web/big": strings.Repeat("x", 3<<20), "_utils/helper.py": "def name(): return 'helper'\n",
					"_modules/debian.py": "def __virtual__(): return __grains__.get('os') == 'Debian' and 'which'\ndef os(): return 'apt'\n",
					"_modules/redhat.py": "def __virtual__(): return __grains__.get('os') == 'RedHat' and 'which'\ndef os(): return 'yum'\n",
				},
			})
			expect(t, tenant, code(`out = {"z": (1, 2.5), 1: {b"\xff"}, "a": None, "big": 2**70}`), `{'z': [1, 2.5], 1: [b'\xff'], 'a': None, 'big': '1180591620717411303424'}`)
			expect(t, tenant, function("config.get", "site:name"), "'ams'")
			expect(t, tenant, function("ext.name"), "'ext'")
			expect(t, tenant, code(`import helper; out = [helper.name(), __utils__["helper.name"]()]`), "['helper', 'helper']")
			expect(t, tenant, function("cp.get_file_str", "salt://motd"), `'hello\n'`)
			expect(t, tenant, code(`out = len(__salt__["cp.get_file_str"]("salt://web/big"))`), "3145728")
			expect(t, tenant, function("cp.list_master", "base", "web"), "['web/big']")
			expect(t, tenant, function("cp.get_file_str", "salt://missing"), "False")

			for _, minion := range []struct{ id, os, tool string }{{"a", "Debian", "apt"}, {"b", "RedHat", "yum"}, {"c", "Debian", "apt"}} {
				c := code(`
out = [__opts__["id"], __grains__["id"], __salt__["config.option"]("id"), __pillar__["of"], __salt__["which.os"]()]
out += [d.get("left") for d in (__opts__, __opts__["site"], __grains__, __pillar__, __context__)]
for d in (__opts__, __opts__["site"], __grains__, __pillar__, __context__): d["left"] = True`)
				c.Args.Update(value.MapOf(
					"grains", value.MapOf("id", minion.id, "os", minion.os), "pillar", value.MapOf("of", minion.id), "opts", value.MapOf("id", minion.id),
				))
				expect(t, tenant, c, value.Repr([]any{minion.id, minion.id, minion.id, minion.id, minion.tool, nil, nil, nil, nil, nil}))
			}

			_, err := tenant.Call(t.Context(), function("probe.divide", 0))
			raised, ok := errors.AsType[*pyworker.Error](err)
			if !ok || err.Error() != "_modules/probe.py:11: ZeroDivisionError: division by zero" || !strings.Contains(raised.Traceback, `"_modules/probe.py", line 11`) {
				t.Errorf("got %#v", err)
			}
			if n := tenant.Workers(); n != 1 {
				t.Errorf("%d workers served calls that came one at a time", n)
			}
		})
	}
}

func TestOldSaltIsRefusedByName(t *testing.T) {
	t.Parallel()
	_, err := newTenant(t, pyworkertest.Options{Release: lab.Oldest}).Call(t.Context(), function("test.ping"))
	if !errors.Is(err, pyworker.ErrFailed) || !strings.Contains(err.Error(), "needs 3006 or later") {
		t.Errorf("got %v", err)
	}
}

func TestChangedModulesAreReloaded(t *testing.T) {
	t.Parallel()
	folder := lab.WriteTree(t, lab.Dir(t), map[string]string{"modules/a.py": "def v(): return 1\n"})
	tenant := newTenant(t, pyworkertest.Options{
		Config: pyworker.Config{ModuleDirs: []string{folder}}, Files: map[string]string{"_modules/b.py": "def v(): return 1\n"},
	})
	gives := func(c pyworker.Call, want any) func() bool {
		return func() bool {
			got, _ := tenant.Call(t.Context(), c)
			return got == want
		}
	}
	pid, _ := tenant.Call(t.Context(), code(`out = __salt__["a.v"]() * __salt__["b.v"]() * os.getpid()`))
	lab.WriteTree(t, tenant.FileRoot, map[string]string{"motd": "new"})
	lab.Eventually(t, "the new file", gives(function("cp.get_file_str", "salt://motd"), "new"))
	expect(t, tenant, code("out = os.getpid()"), value.Repr(pid))

	lab.WriteTree(t, folder, map[string]string{"modules/a.py": "def v(): return 2\n"})
	lab.Eventually(t, "the module of module_dirs", gives(function("a.v"), int64(2)))
	lab.WriteTree(t, tenant.FileRoot, map[string]string{"_modules/b.py": "def v(): return 2\n"})
	lab.Eventually(t, "the module of the file root", gives(function("b.v"), int64(2)))
}

func TestCallbacks(t *testing.T) {
	t.Parallel()
	tenant := newTenant(t, pyworkertest.Options{})
	var together sync.WaitGroup
	together.Add(3)
	asking := func(text string) pyworker.Call {
		c := code(text)
		c.Answer = func(_ context.Context, name string, args *value.Map) (any, error) {
			switch name {
			case "refused":
				return nil, &refusal.Error{Reason: refusal.NotAllowed, Text: "not yours", Cause: errors.New("/host/path")}
			case "broken":
				return nil, errors.New("/host/path")
			}
			together.Done()
			together.Wait()
			return args.Int("n") * 2, nil
		}
		return c
	}
	expect(t, tenant, asking(`
from concurrent.futures import ThreadPoolExecutor
child = os.fork()
if not child: os._exit(current().ask("double", n=3))
out = list(ThreadPoolExecutor(2).map(lambda n: current().ask("double", n=n), [1, 2])) + [os.waitpid(child, 0)[1] >> 8]`), "[2, 4, 6]")

	_, err := tenant.Call(t.Context(), asking(`current().ask("refused")`))
	if !refusal.Is(err, refusal.NotAllowed) || !strings.HasSuffix(err.Error(), ": not yours") {
		t.Errorf("got %v", err)
	}
	if _, err := tenant.Call(t.Context(), asking(`current().ask("broken")`)); err == nil || strings.Contains(err.Error(), "/host/path") {
		t.Errorf("got %v", err)
	}

	expect(t, tenant, code("sys.earlier = current()"), "None")
	if got, err := tenant.Call(t.Context(), asking(`out = sys.earlier.ask("refused")`)); err == nil || refusal.Of(err) != nil {
		t.Errorf("a call that is over got an answer from the next: %v, %v", got, err)
	}
}

// With one worker for each kind of call, an orchestration waits for pillars, each of which calls a runner.
func TestNestedCallsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	tenant := newTenant(t, pyworkertest.Options{Config: pyworker.Config{PythonWorkers: 1}})
	pillar := code(`out = current().ask("runner")`)
	pillar.Answer = func(ctx context.Context, _ string, _ *value.Map) (any, error) {
		runner := code("out = 7")
		runner.Long, runner.Depth = true, 1
		return tenant.Call(ctx, runner)
	}
	orchestration := code(`out = current().ask("minions")`)
	orchestration.Long = true
	orchestration.Answer = func(context.Context, string, *value.Map) (any, error) {
		var minions sync.WaitGroup
		for range 50 {
			minions.Go(func() { expect(t, tenant, pillar, "7") })
		}
		minions.Wait()
		return "done", nil
	}
	expect(t, tenant, orchestration, "'done'")
	if n := tenant.Workers(); n != 3 {
		t.Errorf("there are %d workers", n)
	}
}

func TestIdleWorkerEnds(t *testing.T) {
	t.Parallel()
	tenant := newTenant(t, pyworkertest.Options{Config: pyworker.Config{PythonIdleTime: config.Duration(50 * time.Millisecond)}})
	pid, err := tenant.Call(t.Context(), code("time.sleep(0.2); out = os.getpid()"))
	if err != nil {
		t.Fatal(err)
	}
	lab.Eventually(t, "the worker to end", func() bool { return tenant.Workers() == 0 && !exists("/proc/"+value.Str(pid)) })
}

func TestCloseLetsACallFinish(t *testing.T) {
	t.Parallel()
	tenant := newTenant(t, pyworkertest.Options{})
	c := code(`current().ask("reload"); out = __salt__["probe.divide"](2), __file__`)
	c.Answer = func(context.Context, string, *value.Map) (any, error) {
		tenant.Close()
		return nil, nil
	}
	got, err := tenant.Call(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	if module := got.([]any)[1].(string); tenant.Workers() != 0 || exists(module) {
		t.Errorf("a closed pool has %d workers, or has kept %s", tenant.Workers(), module)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
