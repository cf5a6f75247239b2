package migrate

import "testing"

func TestAMissingAutorejectFileIsABlocker(t *testing.T) {
	t.Parallel()
	const option = "autoreject_file: /etc/salt/reject"
	newSite(t, option, nil).wantBlocked("enrolment")
	newSite(t, option, map[string]string{"etc/salt/reject": "bad01\n"}).run()
}
