package tree

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// staleLockAge is how long after git took its lock a change to the tree is still put down to git.
const staleLockAge = 10 * time.Minute

// checkoutAbove returns the nearest folder above path that holds a .git, if there is one.
func checkoutAbove(path string) []string {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return []string{dir}
		}
	}
	return nil
}

// gitDirOf returns where a checkout keeps its index. In a linked worktree or a submodule, .git is a file that says where.
func gitDirOf(checkout string) string {
	dir := filepath.Join(checkout, ".git")
	return pathInFile(dir, "gitdir:", dir)
}

// pathInFile reads one of git's files that hold a path, which starts from the file's folder.
func pathInFile(file, prefix, otherwise string) string {
	const maxSize = 8 << 10
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return otherwise
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return otherwise
	}
	path := strings.TrimSpace(strings.TrimPrefix(string(text), prefix))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// gitLock returns git's lock on a checkout, if the files' last change came under it. A lock that is younger than
// that change has had no effect yet, and a much older one was left by a git that died. With no lock, it returns when git
// last finished, which may have been since the files were read.
func gitLock(checkout string, changed int64) (lock string, released int64) {
	index := filepath.Join(gitDirOf(checkout), "index")
	if info, err := os.Lstat(index + ".lock"); err == nil {
		if since := time.Unix(0, changed).Sub(info.ModTime()); since >= 0 && since < staleLockAge {
			return index + ".lock", 0
		}
		return "", stampOf(info).changed
	}
	if info, err := os.Lstat(index); err == nil {
		return "", stampOf(info).changed
	}
	return "", 0
}
