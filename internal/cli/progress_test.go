package cli

import "testing"

func TestAFailedStepShowsItsCause(t *testing.T) {
	for comment, want := range map[string]string{
		"":                                       "",
		"Run failed on minions: web07\nand more": "Run failed on minions: web07",
		"An exception occurred in this state: Traceback (most recent call last):\n  File \"x.py\", line 1\nKeyError: 'a'\n": "KeyError: 'a'",
	} {
		if got := gist(comment); got != want {
			t.Errorf("%q gives %q, want %q", comment, got, want)
		}
	}
}
