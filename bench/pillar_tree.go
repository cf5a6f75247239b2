package main

import (
	"fmt"
	"strings"
)

// pillarTree returns a tree in the manner of production ones: a top file, a file of macros, one of data, and n
// sls files that are by turns plain YAML, loops over macros, readers of the data, includers, and readers of grains.
func pillarTree(n int) map[string]string {
	files := map[string]string{
		"macros.jinja": "{% macro rule(name, port) %}\n    {{ name }}: {port: {{ port }}, comment: '{{ name | upper }} traffic'}\n{% endmacro %}\n",
		"hosts.yaml":   repeat(20, "host%[1]d: {ip: 10.0.0.%[1]d, site: ams, tags: [a, b]}\n"),
	}
	kinds := []string{
		"users:\n" + repeat(6, "  NAME_%[1]d:\n    uid: 10%[1]d\n    shell: /bin/bash\n    groups: [adm, dev]\n    sudo: no\n"),
		"{% from 'macros.jinja' import rule %}\nfirewall:\n  NAME:\n{% for i in range(8) %}{{ rule('svc' ~ i, 8000 + i) }}{% endfor %}\n",
		"{% import_yaml 'hosts.yaml' as hosts %}\nNAME:\n{% for name, host in hosts | dictsort if host.site == 'ams' %}\n  {{ name }}: {{ host.ip }}\n{% endfor %}\n",
		"include:\n  - PREVIOUS\nNAME:\n  enabled: true\n  settings:\n" + repeat(10, "    option%[1]d: value %[1]d\n"),
		"NAME:\n  host: {{ grains.id.split('.')[0] }}\n  package: {{ 'apache2' if grains.os_family == 'Debian' else 'httpd' }}\n" +
			"  workers: {{ salt['grains.get']('num_cpus', 1) * 2 }}\n  roles: {{ grains.roles | json }}\n",
	}
	top := []byte("base:\n")
	for i := range n {
		name := fmt.Sprint("app", i)
		files[name+".sls"] = strings.NewReplacer("NAME", name, "PREVIOUS", fmt.Sprint("app", i-1)).Replace(kinds[i%len(kinds)])
		top = fmt.Appendf(top, "  '%s or spare%d':\n    - %s\n", []string{"web*", "G@os_family:Debian", "G@roles:web", `E@web\d+`}[i%4], i, name)
	}
	files["top.sls"] = string(top)
	return files
}

// lightPillarTree returns a top file and 23 sls files with 300 values in all. Every third file has a value that differs for each
// minion, and the others are plain YAML.
func lightPillarTree() map[string]string {
	const n = 23
	files := map[string]string{}
	top := []byte("base:\n")
	for i := range n {
		name, host := fmt.Sprint("app", i), "shared"
		if i%3 == 1 {
			host = "{{ grains.id.split('.')[0] }}"
		}
		files[name+".sls"] = name + ":\n  host: " + host + "\n" + repeat(6, "  option%[1]d: value %[1]d\n") +
			"  ports:\n" + repeat(3, "    - 800%d\n") + "  limits:\n" + repeat(3, "    limit%[1]d: %[1]d00\n")
		if i%8 == 0 {
			top = fmt.Appendf(top, "  '%s':\n", []string{"*", "web*", "G@os_family:Debian"}[i/8])
		}
		top = fmt.Appendf(top, "    - %s\n", name)
	}
	files["app0.sls"] += "site: ams\n"
	files["top.sls"] = string(top)
	return files
}

// listTree returns a tree whose top file names n ids in one key, the last being id.
func listTree(n int, id string) map[string]string {
	return map[string]string{
		"top.sls":  "base:\n  L@" + repeat(n-1, "host%06d.example.com,") + id + ":\n    - role\n",
		"role.sls": "role: listed\n",
	}
}

func repeat(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i+1)
	}
	return b.String()
}
