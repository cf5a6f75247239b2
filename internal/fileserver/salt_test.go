//go:build e2e

package fileserver

import (
	"encoding/json"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

const askSalt = `
import json, sys
import salt.config, salt.fileserver
job, top = json.load(sys.stdin), sys.argv[1]
opts = salt.config.master_config(None)
opts.update(cachedir=top + "/cache", file_ignore_glob=["*.swp"], file_ignore_regex=[r"/\.svn($|/)"], file_roots={
    "base": [top + "/upper", top + "/lower"], "prod": [top + "/prod"], "__env__": [top + "/envs/__env__", top + "/lower"]})
fs = salt.fileserver.Fileserver(opts)
out = [" ".join(sorted(fs.envs()))]
for env, prefix in job["lists"]:
    lists = (fs.file_list, fs.dir_list, fs.file_list_emptydirs, fs.symlink_list)
    out.append("|".join(" ".join(sorted(f({"saltenv": env, "prefix": prefix}))) for f in lists))
for env, path in job["reads"]:
    found = fs.find_file(path, env)["path"]
    out.append(open(found).read() if found else "(absent)")
print(json.dumps(out))
`

func TestRootsAnswerAsSaltsDo(t *testing.T) {
	x := start(t, `file_ignore_glob = ["*.swp"]
file_ignore_regex = ['/\.svn($|/)']
file_roots = {base = ["upper", "lower"], prod = ["prod"], __env__ = ["envs/__env__", "lower"]}`, map[string]string{
		"upper/both": "upper", "lower/both": "lower", "lower/a/f": "f", "upper/a/empty/": "", "upper/ab": "", "lower/a/g.swp": "swap", "lower/a/.svn/x": "svn",
		"lower/link": "-> a/f", "lower/folder": "-> a", "lower/a/sibling": "-> f", "upper/far": "-> ../prod/p", "upper/what?": "q", "upper/é x": "text",
		"prod/p": "p", "envs/dev/both": "dev",
	})
	var job struct {
		Lists [][2]string `json:"lists"`
		Reads [][2]string `json:"reads"`
	}
	for _, env := range []string{"base", "prod", "dev", "other"} {
		for _, prefix := range []string{"", "a", "a/", "/a/e", "folder", "zz"} {
			job.Lists = append(job.Lists, [2]string{env, prefix})
		}
		for _, path := range []string{
			"both", "a//f", "./a/./f", "a/f/", "|a/f", "/a/f", "a/../both", "a", "ab", "link", "folder/sibling", "far", "what?", "|what?", "é x",
			"p?saltenv=prod", "p?a=b&saltenv=prod", "p?env=prod", "|p?saltenv=prod", "a/g.swp", "a/.svn/x",
		} {
			job.Reads = append(job.Reads, [2]string{env, path})
		}
	}
	question, err := json.Marshal(job)
	must(t, err)
	var want []string
	must(t, json.Unmarshal([]byte(lab.Python(t, lab.Latest, askSalt, string(question), x.dir)), &want))

	m := minion("web01")
	equal(t, x.envs(m), want[0])
	for i, l := range job.Lists {
		expected := want[1+i]
		// Salt offers a link into another root for copying as a link, if its text starts with "..".
		expected = strings.Replace(expected, "|a/sibling far folder", "|a/sibling folder", 1)
		equal(t, l[0]+" "+l[1]+": "+x.lists(m, l[0], l[1]), l[0]+" "+l[1]+": "+expected)
	}
	for i, r := range job.Reads {
		x.expect(m, r[0], map[string]string{r[1]: want[1+len(job.Lists)+i]})
	}
}

const matchOnMinion = `
import json, sys
import salt.config, salt.matchers.compound_match as compound
opts = salt.config.minion_config(None)
opts.update(id="web01", nodegroups=json.load(sys.stdin), grains={}, pillar={}, extension_modules=sys.argv[1], cachedir=sys.argv[1])
compound.__context__ = {}
print(*(compound.match(expr, opts=opts) for expr in ("N@web", "N@db", "not N@db", "N@web and not N@db", "not N@web", "N@db or N@web")))
`

func TestStockMinionsReadTheirOwnGroups(t *testing.T) {
	x := start(t, "nodegroups = {db = 'db01', web = 'web*'}", nil)
	opts, err := x.MasterOpts(t.Context(), minion("web01"))
	must(t, err)
	for _, release := range []string{lab.Oldest, lab.Latest} {
		got := lab.Python(t, release, matchOnMinion, string(value.JSON(opts.Get("nodegroups"))), t.TempDir())
		equal(t, strings.TrimSpace(got), "True False True True False True")
	}
}
