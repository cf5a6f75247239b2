package lab

import (
	"fmt"
	"net/http"
	"strings"
)

// GitRefs is a git server that lists one branch, main, at any path, and has nothing to fetch. It repeats a wrong password.
func GitRefs(password string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		line := func(text string) string { return fmt.Sprintf("%04x%s\n", len(text)+5, text) }
		switch _, given, _ := request.BasicAuth(); {
		case given != password:
			http.Error(w, given+" is wrong", http.StatusUnauthorized)
		case request.Method != http.MethodGet:
			http.NotFound(w, request)
		default:
			fmt.Fprint(w, line("# service=git-upload-pack"), "0000", line(strings.Repeat("1", 40)+" refs/heads/main\x00ofs-delta"), "0000")
		}
	})
}
