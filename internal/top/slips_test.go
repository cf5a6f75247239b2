package top

import (
	"errors"
	"fmt"
	"testing"
)

func TestSlipsNameTheirCorrection(t *testing.T) {
	speller := NewSpeller([]string{"web01", "DB01", "Mail01", "app01", "APP02"}, []string{"roles"})
	for text, want := range map[string]string{
		"# a\nBase:\n  '*': [a]":                                 `top.sls:2: there is no environment "Base"; write base`,
		"“base”: {'*': [a]}":                                     `top.sls:1: there is no environment "“base”"; write base`,
		"base: {'*': [Dev: a]}":                                  `top.sls:1: there is no environment "Dev"; write dev`,
		"base:\n  ‘web*’: [a]":                                   `top.sls:2: the target ‘web*’ has curly quotes; write 'web*'`,
		"base:\n  “G@os:Debian and web*”: [a]":                   `top.sls:2: the target “G@os:Debian and web*” has curly quotes; write 'G@os:Debian and web*'`,
		"base: {'*': [‘a’]}":                                     `top.sls:1: the name ‘a’ has curly quotes; write a`,
		"base: {'G@Roles:db': [a]}":                              `top.sls:1: no minion has the grain "Roles", since letter case counts; write roles`,
		"base: {'not g@roles:db': [a]}":                          `top.sls:1: "g@roles:db" matches no minion, since letter case counts; write 'G@roles:db'`,
		"base: {'WEB*': [a]}":                                    `top.sls:1: "WEB*" matches no minion, since letter case counts; write 'web*'`,
		"base: {'* and not db*': [a]}":                           `top.sls:1: "db*" matches no minion, since letter case counts; write 'DB*'`,
		"base: {'mail*': [match: glob, a]}":                      `top.sls:1: "mail*" matches no minion, since letter case counts; write 'Mail*'`,
		"base: {'L@web01,db01': [a]}":                            `top.sls:1: "db01" matches no minion, since letter case counts; write 'DB01'`,
		"base: {ours: [match: target, target: [WEB01, x02], a]}": `top.sls:1: "WEB01" matches no minion, since letter case counts; write 'web01'`,

		"base: {'web*': [a], 'APP*': [a], 'cache*': [a], 'G@roles:DB': [a], 'G@owner:O’Neil': [a], 'WEB:1': [match: grain, a]}\nqa: {'x': [a]}": "<nil>",
	} {
		s, req := setup(t, files{"base/top.sls": text})
		outcome, err := s.Highstate(t.Context(), req, "")
		if err != nil {
			t.Fatal(err)
		}
		var slips []error
		for _, entry := range outcome.Written {
			slips = append(slips, speller.Slips(entry, []string{"base", "dev"})...)
		}
		if got := fmt.Sprint(errors.Join(slips...)); got != want {
			t.Errorf("%s\ngives %s\nwant  %s", text, got, want)
		}
	}
}
