package minion

import (
	"sync/atomic"
	"testing"

	"strait/auth"
	"strait/internal/minion/agent"
	"strait/internal/minion/mastertest"
	"strait/internal/value"
)

func TestDoctorSignsInOnceAndSendsNoRequestWithAStockMinionsKey(t *testing.T) {
	t.Parallel()
	var signIns atomic.Int32
	m := mastertest.Start(t, mastertest.Options{
		Admit: func(*auth.SignIn) auth.Refusal {
			if signIns.Add(1) == 1 {
				return auth.Full
			}
			return ""
		},
		Answer: func(load *value.Map) any {
			t.Errorf("the doctor sent %s", load.Text("cmd"))
			return nil
		},
	})
	dir := t.TempDir()
	write(dir+"/salt/minion", "id: stock01\npki_dir: /keys\nroot_dir: "+dir)
	write(dir+"/keys/"+agent.KeyFile, string(auth.PrivateText(mastertest.Key(1))))
	write(dir+"/relay.yaml", "ssl: false\nrelay_listen: 127.0.0.1:14506\nsalt_config_dir: "+dir+"/salt\nmaster: "+m.Addr)

	examine(t, dir+"/relay.yaml", false, "FAIL  sign-in", "the master is full")
	examine(t, dir+"/relay.yaml", true, "accepted as stock01", "ok    publish")
}
