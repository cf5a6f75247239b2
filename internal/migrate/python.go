package migrate

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"strait/internal/pyworker"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

//go:embed compare.py
var compareScript string

// pythonFor returns the interpreter that the operator has named or, if that is empty, Salt's own.
func pythonFor(named string) (string, error) {
	switch {
	case named == "":
		if python, err := pyworker.FindInterpreter(""); err == nil {
			return python, nil
		}
		return "", errors.New("found no salt-run on PATH that leads to Salt's Python; name that with --salt-python")
	case filepath.Base(named) != named:
		return absolute(named), nil
	}
	return named, nil
}

// A saltCompiler is one process of Salt's that compiles pillars, one at a time.
type saltCompiler struct {
	cmd       *exec.Cmd
	requests  io.WriteCloser
	answers   *bufio.Reader
	complaint bytes.Buffer
}

func startCompiler(ctx context.Context, python, confFile, scratch, gpgDir string) (*saltCompiler, error) {
	c := &saltCompiler{cmd: exec.CommandContext(ctx, python, "-c", compareScript, confFile, scratch, gpgDir)}
	c.cmd.Env = append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1")
	c.cmd.Dir, c.cmd.Stderr = scratch, &c.complaint // where no folder named salt can be taken for the package
	var err error
	if c.requests, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewReader(answers)
	return c, c.cmd.Start()
}

func (c *saltCompiler) send(message *value.Map) error {
	packed := wire.Marshal(message)
	_, err := c.requests.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(packed))), packed...))
	return err
}

func (c *saltCompiler) compile(id string, grains *value.Map, envs store.Environments) (*value.Map, error) {
	if err := c.send(value.MapOf("id", id, "grains", grains, "saltenv", envs.SaltEnv, "pillarenv", envs.PillarEnv)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.answers, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	answer, err := io.ReadAll(io.LimitReader(c.answers, int64(size)))
	if err != nil {
		return nil, err
	}
	return wire.UnmarshalMap(answer)
}

// close waits for the process. If the process failed, the error includes the end of its output.
func (c *saltCompiler) close() error {
	_ = c.requests.Close() // Wait says what went wrong
	if err := c.cmd.Wait(); err != nil {
		said := strings.TrimSpace(c.complaint.String())
		return fmt.Errorf("%s could not run Salt: %w: %s", c.cmd.Path, err, said[strings.LastIndex(said, "\n")+1:])
	}
	return nil
}
