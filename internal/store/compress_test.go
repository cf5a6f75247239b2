package store

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

func stateRun(states int, comment string) *value.Map {
	run := &value.Map{}
	for i := range states {
		name := fmt.Sprintf("/etc/app/%d.conf", i)
		run.Set(fmt.Sprintf("file_|-%s_|-%[1]s_|-managed", name), value.MapOf("name", name, "result", true, "changes", &value.Map{},
			"comment", comment+name, "__sls__", "app.config", "__run_num__", int64(i), "duration", float64(i)*1.37, "__id__", name))
	}
	return value.MapOf("return", run)
}

func TestLargeReturnsAreStoredSmallerAndComeBackWhole(t *testing.T) {
	returns := map[string]*value.Map{"states": stateRun(200, "in the correct state: "), "noise": value.MapOf("return", lab.Noise(4*minCompressed)), "small": stateRun(1, "")}
	for name, keys := range map[string][]string{"plain": nil, "sealed": {keyA}} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, address string) {
				s := open(t, address)
				if keys != nil {
					check(t, s.UseKeyFile(t.Context(), keyFileOf(t, keys...)))
				}
				acme := ensured(t, s, "acme")
				serial := addJob(t, acme, "states", "noise", "small")
				for id, result := range returns {
					before, size := must(acme.StoredBytes(t.Context())), int64(len(wire.Marshal(result)))
					must(acme.PutResult(t.Context(), serial, id, wire.Marshal(result), false))
					if grown := must(acme.StoredBytes(t.Context())) - before; grown > size+64 || (id == "states") != (grown < size/5) {
						t.Errorf("%s: %d bytes are stored as %d", id, size, grown)
					}
				}

				var backup bytes.Buffer
				must(s.Backup(t.Context(), &backup, BackupOptions{Plain: true}))
				other := open(t, filepath.Join(t.TempDir(), "other.db"))
				must(other.Restore(t.Context(), &backup, RestoreOptions{}))
				for id, result := range returns {
					for _, tenant := range []*Tenant{acme, other.Tenant("acme")} {
						if !value.Equal(must(tenant.Result(t.Context(), serial, id)), result) {
							t.Errorf("%s has changed", id)
						}
					}
				}
			})
		})
	}
}

func TestAReturnIsRedactedBeforeItIsCompressed(t *testing.T) {
	token := "strait1_eyJzZWNyZXQi" + strings.Repeat("a", 120)
	stored := packReturn(wire.Marshal(stateRun(50, token+" ")))
	if !bytes.HasPrefix(stored, []byte(frameMagic)) || bytes.Contains(must(unpackReturn(stored)), []byte(token)) {
		t.Error("the return is not compressed, or has the token")
	}
}

func TestADamagedOrHugeCompressedReturnIsAnError(t *testing.T) {
	frame := packReturn(wire.Marshal(stateRun(50, "")))
	wantError(t, second(unpackReturn(frame[:len(frame)-1])), "damaged")
	wantError(t, second(unpackReturn(compressor().EncodeAll(make([]byte, maxCompressed+1), nil))), "exceed")
}
