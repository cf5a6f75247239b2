package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

const (
	entrySize = 4 << 10 // the least that a file counts for, so that their number is bounded too
	maxDepth  = 64
)

// Usage returns the threads and the bytes of memory of the processes in proc, which is a sandbox's /proc. Above
// roughly, it takes the time to count only once the memory that they share.
func Usage(proc fs.FS, roughly int64) (threads, memory int64) {
	pids, _ := fs.Glob(proc, "[0-9]*") // the pattern is good
	resident := make([]int64, len(pids))
	for i, pid := range pids {
		status, _ := fs.ReadFile(proc, pid+"/status") // it may have ended
		resident[i] = (field(status, "RssAnon") + field(status, "RssShmem")) << 10
		threads += field(status, "Threads")
		memory += resident[i]
	}
	if memory <= roughly {
		return threads, memory
	}
	for i, pid := range pids {
		if rollup, err := fs.ReadFile(proc, pid+"/smaps_rollup"); err == nil {
			memory -= max(resident[i]-field(rollup, "Pss")<<10, 0)
		}
	}
	return threads, memory
}

// field returns the number in a line such as "Threads: 2".
func field(text []byte, name string) int64 {
	_, rest, _ := strings.Cut(string(text), "\n"+name+":")
	for word := range strings.FieldsSeq(rest) {
		n, _ := strconv.ParseInt(word, 10, 64) // the kernel wrote it
		return n
	}
	return 0
}

// folders opens only folders, so that a walk never waits at a named pipe that has just replaced one. It takes names that
// are not UTF-8, which [os.Root.FS] refuses.
type folders struct{ root *os.Root }

func (f folders) Open(name string) (fs.File, error) {
	return f.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// Exceeds reports whether a folder takes more than limit bytes of disk, or has a part that cannot be measured.
func Exceeds(home *os.Root, limit int64) (exceeds bool) {
	_ = fs.WalkDir(folders{home}, ".", func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			limit -= max(info.Sys().(*syscall.Stat_t).Blocks*512, entrySize)
		}
		if exceeds = limit < 0 || errors.Is(err, fs.ErrPermission) || strings.Count(path, "/") > maxDepth; exceeds {
			return fs.SkipAll
		}
		return nil
	})
	return exceeds
}

// Empty deletes all that a folder holds, whatever its permissions.
func Empty(home *os.Root) error {
	_ = fs.WalkDir(folders{home}, ".", func(path string, entry fs.DirEntry, err error) error {
		if strings.Count(path, "/") > maxDepth {
			return fs.SkipDir
		}
		if err == nil && entry.IsDir() {
			_ = home.Chmod(path, 0o700) // if it matters, RemoveAll fails
		}
		return nil
	})
	entries, err := fs.ReadDir(home.FS(), ".")
	for _, entry := range entries {
		err = errors.Join(err, home.RemoveAll(entry.Name()))
	}
	return err
}
