package demo

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// wantLogin fails unless the login that was printed works at the address that was printed.
func wantLogin(t *testing.T, printed string) {
	t.Helper()
	found := regexp.MustCompile(`(http://\S+)/console/\s+user: (\S+)\s+password: (\S+)`).FindStringSubmatch(printed)
	if found == nil {
		t.Fatalf("no login in:\n%s", printed)
	}
	body := strings.NewReader(fmt.Sprintf(`{"username": %q, "password": %q}`, found[2], found[3]))
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, found[1]+"/v1/login", body)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the login gives %s", response.Status)
	}
}
