package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"strait/internal/value"
)

// carryGPG carries the keys that decrypt pillar. The master reads them in exported form, which only gpg can give.
func (im *importer) carryGPG(ctx context.Context) {
	dir := im.salt.gpgDir()
	if !exists(dir) && !im.salt.on("gpg_keydir") {
		return
	}
	if im.trial.add(value.MapOf("gpg_keydir", dir)) == nil {
		im.table.Set("gpg_keydir", dir)
		return
	}
	keys, err := exportGPG(ctx, dir)
	if err == nil {
		err = writePrivate(filepath.Join(im.trial.dir, "gpgkeys", "secret.asc"), keys)
	}
	if err == nil {
		err = im.trial.add(value.MapOf("gpg_keydir", "gpgkeys"))
	}
	if err != nil {
		im.blockf("gpg_keydir", "the keys in %s are not carried, so pillars that need them will fail: %v", dir, err)
		return
	}
	im.table.Set("gpg_keydir", strings.TrimSuffix(im.addExtra("gpgkeys/secret.asc", keys), "/secret.asc"))
}

func exportGPG(ctx context.Context, dir string) ([]byte, error) {
	home, release, err := borrowGPG(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer release()
	var complaint bytes.Buffer
	gpg := exec.CommandContext(ctx, "gpg", "--homedir", home, "--batch", "--pinentry-mode", "error", "--armor", "--export-secret-keys")
	gpg.Stderr = &complaint
	keys, err := gpg.Output()
	if err != nil {
		return nil, fmt.Errorf("%w %s", err, strings.Join(strings.Fields(complaint.String()), " "))
	}
	if len(keys) == 0 {
		return nil, errors.New("gpg finds no secret key there")
	}
	return keys, nil
}

// borrowGPG returns a private copy of a GnuPG folder, since gpg writes to its folder even to read it.
func borrowGPG(ctx context.Context, dir string) (home string, release func(), err error) {
	if home, err = os.MkdirTemp("", "strait-gpg-"); err != nil {
		return "", nil, err
	}
	release = func() {
		// The agent that gpg started would outlive it. If there is none, or no gpg, there is nothing to do.
		_ = exec.CommandContext(context.WithoutCancel(ctx), "gpgconf", "--homedir", home, "--kill", "all").Run()
		_ = os.RemoveAll(home)
	}
	source := os.DirFS(dir)
	err = fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		// A socket, or a file that stands for one, would lead to the agent of the original.
		if err != nil || !isFile(filepath.Join(dir, name)) || strings.HasPrefix(entry.Name(), "S.") || strings.HasSuffix(name, ".lock") {
			return err
		}
		content, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		return writePrivate(filepath.Join(home, name), content)
	})
	if err != nil {
		release()
		return "", nil, err
	}
	return home, release, nil
}
