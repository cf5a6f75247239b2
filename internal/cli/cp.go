package cli

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/value"
)

const (
	// chunkSize is how much of a file one job carries with --chunked.
	chunkSize = 512 << 10
	// maxUnchunked bounds the files that one job carries without it.
	maxUnchunked = 16 << 20
	// exitNoSource is Salt's status for a file that is not there.
	exitNoSource = 42
)

type copyCommand struct {
	runCommand
	chunked, uncompressed bool

	matched   bool
	answering []string   // the minions that returned the last time; nil before the first job
	copied    *value.Map // by minion, what it has said of each path
	failed    bool
}

func (a *app) copyCommand() *cobra.Command {
	c := &copyCommand{copied: &value.Map{}}
	cmd := &cobra.Command{
		Use:     "cp [flags] TARGET SOURCE... DESTINATION",
		Short:   "Copy files to minions, as salt-cp does",
		Example: "  master cp 'web*' motd /etc/motd\n  master cp --chunked -G os:Debian site/ /srv/",
		Args:    cobra.MinimumNArgs(3),
	}
	flags := cmd.Flags()
	for _, f := range targetFlags {
		flags.BoolP(f.name, strings.TrimPrefix(f.letter, "C"), false, "the target is "+f.help) // -C is --chunked here
	}
	flags.StringVar(&c.delimiter, "delimiter", ":", "the `TEXT` between the keys of a grain or pillar target")
	flags.Float64VarP(&c.timeout, "timeout", "t", 0, "wait this many `SECONDS` before asking whether a minion is still at work")
	flags.BoolVarP(&c.chunked, "chunked", "C", false, "send in parts, which takes any file and folders, keeps modes and makes folders")
	flags.BoolVarP(&c.uncompressed, "no-compression", "n", false, "do not compress the parts")
	c.display.addFlags(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		c.ctx, c.api = cmd.Context(), api
		c.job = value.MapOf("delimiter", c.delimiter, "timeout", max(0, c.timeout))
		return c.with(cmd, api, func() error {
			if err := c.setTarget(cmd, args[0]); err != nil {
				return err
			}
			return c.copy(args[1:len(args)-1], args[len(args)-1])
		})
	})
}

func (c *copyCommand) copy(sources []string, destination string) (err error) {
	for i, source := range sources {
		if _, err := os.Stat(source); errors.Is(err, fs.ErrNotExist) {
			return c.exit(exitNoSource, source+" does not exist")
		}
		if sources[i], err = filepath.Abs(source); err != nil {
			return err
		}
	}
	if c.chunked {
		err = c.copyChunked(sources, destination)
	} else {
		err = c.copyWhole(sources, destination)
	}
	switch {
	case err != nil:
		return err
	case !c.matched:
		c.say(noMatch)
		return c.nothingReturned(c.copied)
	}
	if err := c.show(c.copied, "", false); err != nil || !c.failed && !c.skipped {
		return err
	}
	return daemon.ExitCode(1)
}

// send runs a job on the target, or on some minions, and passes on what each returned, or else why it did not. Arguments
// go by name, since a minion would take a text such as "ab=" for a keyword.
func (c *copyCommand) send(minions []string, fun string, kwargs *value.Map, each func(id string, result any)) error {
	if minions != nil {
		c.job.Update(value.MapOf("tgt", minions, "tgt_type", "list"))
	}
	c.job.Update(value.MapOf("fun", fun, "kwarg", kwargs))
	first := !c.matched
	c.showsOmitted = true
	jid, err := c.follow(func(*value.Map) {}, func(outcome *value.Map) error {
		id := outcome.Text("id")
		if !returned(outcome) {
			c.answering = slices.DeleteFunc(c.answering, func(other string) bool { return other == id })
			each(id, whyNoReturn(outcome))
			return nil
		}
		if first {
			c.answering = append(c.answering, id)
		}
		each(id, outcome.Get("return"))
		return nil
	})
	c.matched = c.matched || jid != ""
	return err
}

func whyNoReturn(outcome *value.Map) string {
	if outcome.Has("reason") {
		return client.NotSent(outcome.Text("reason"))
	}
	return client.NoReturn(outcome.Text("jid"), client.JobState(outcome.Text("state")))
}

func (c *copyCommand) copyWhole(sources []string, destination string) error {
	files, size := &value.Map{}, int64(0)
	for _, source := range sources {
		info, err := os.Stat(source)
		if err != nil {
			return err
		}
		if size += info.Size(); !info.Mode().IsRegular() || size > maxUnchunked {
			return fmt.Errorf("%s needs --chunked: without it, only files of up to %d MiB in all are sent", source, maxUnchunked>>20)
		}
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if !utf8.Valid(content) {
			return fmt.Errorf("%s needs --chunked: without it, only text in UTF-8 is sent", source)
		}
		files.Set(filepath.ToSlash(source), string(content))
	}
	return c.send(nil, "cp.recv", value.MapOf("files", files, "dest", destination), func(id string, result any) {
		c.copied.Set(id, result)
		written, _ := result.(*value.Map)
		c.failed = c.failed || written.Len() < files.Len() // it writes them over each other, unless the destination is a folder
		for _, ok := range written.All() {
			c.failed = c.failed || ok != true
		}
	})
}

// A copyItem is a file or an empty folder, and where it goes.
type copyItem struct {
	local, remote string
	mode          fs.FileMode
}

// listItems follows symlinks, as Salt does. A loop of them ends in the system's error.
func listItems(local, remote string) (items []copyItem, err error) {
	info, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() {
		return []copyItem{{local, remote, info.Mode()}}, nil
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is neither a file nor a folder", local)
	}
	entries, err := os.ReadDir(local)
	if len(entries) == 0 {
		return []copyItem{{local, remote, info.Mode()}}, err
	}
	for _, entry := range entries {
		more, err := listItems(filepath.Join(local, entry.Name()), path.Join(remote, entry.Name()))
		if err != nil {
			return nil, err
		}
		items = append(items, more...)
	}
	return items, err
}

func (c *copyCommand) copyChunked(sources []string, destination string) error {
	var items []copyItem
	for _, source := range sources {
		more, err := listItems(source, strings.TrimSuffix(destination, "/")+"/"+filepath.Base(source))
		if err != nil {
			return err
		}
		items = append(items, more...)
	}
	namesFolder := strings.HasSuffix(destination, "/") || strings.HasSuffix(destination, `\`)
	if only := &items[0]; len(items) == 1 && only.local == sources[0] && only.mode.IsRegular() && !namesFolder {
		only.remote = destination
	}
	for _, item := range items {
		if err := c.copyItem(item); err != nil || len(c.answering) == 0 {
			return err
		}
	}
	return nil
}

// copyItem sends each part only to the minions that have written all before it, so that none gets a file with a gap.
func (c *copyCommand) copyItem(item copyItem) error {
	whole := slices.Clone(c.answering)
	sendPart := func(kwargs *value.Map) error {
		to := whole
		whole = []string{}
		kwargs.Set("dest", item.remote)
		for _, id := range to { // which stays if its key has been deleted since
			c.copied.Map(id).Set(item.remote, false)
		}
		err := c.send(to, "cp.recv_chunked", kwargs, func(id string, result any) {
			if !c.copied.Has(id) {
				c.copied.Set(id, &value.Map{})
			}
			c.copied.Map(id).Set(item.remote, result)
			if result == true {
				whole = append(whole, id)
			}
			c.failed = c.failed || result != true
		})
		c.failed = c.failed || len(whole) < len(to)
		return err
	}
	if item.mode.IsDir() {
		return sendPart(value.MapOf("chunk", nil))
	}
	file, err := os.Open(item.local)
	if err != nil {
		return err
	}
	defer file.Close()
	for first := true; first || len(whole) > 0; first = false {
		part, err := io.ReadAll(io.LimitReader(file, chunkSize))
		if err != nil || len(part) == 0 && !first {
			return err
		}
		err = sendPart(value.MapOf("chunk", c.encode(part), "append", !first, "compressed", !c.uncompressed, "mode", unixMode(item.mode)))
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copyCommand) encode(part []byte) string {
	if !c.uncompressed {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(part) // a buffer takes all
		_ = w.Close()
		part = packed.Bytes()
	}
	return base64.StdEncoding.EncodeToString(part)
}

func unixMode(mode fs.FileMode) int64 {
	bits := int64(mode.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if mode&flag != 0 {
			bits |= bit
		}
	}
	return bits
}
