package store

import (
	"strings"
	"testing"
)

func TestAKeyFileThatCannotBeReadIsNotToBeReplaced(t *testing.T) {
	wide := strings.Join(strings.Split(keyA+"\r\n", ""), "\x00") + "\x00"
	for text, advice := range map[string]string{
		wide: "save it as UTF-8", "": "put your copy", "oops": "put your copy", "strait backup 1\n\x1f\x8b\x00": "put your copy",
	} {
		_, err := ReadKeyFile(keyFileOf(t, text))
		if wantError(t, err, advice); err != nil && strings.Contains(err.Error(), ">") {
			t.Errorf("the advice overwrites the file: %v", err)
		}
	}
	want(t, "the keys", must(ReadKeys(keyFileOf(t, "\xff\xfe"+wide))), []Key{Key(keyA)})
}
