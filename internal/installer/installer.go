// Package installer lets a machine with nothing of Strait's join by one pasted line. It serves the minion's programs and
// a script that installs one, and writes the line.
//
//	in := installer.New(func() string { return "/usr/share/strait-master/minions" })
//	recipe, err := installer.NewRecipe(client.JoinChoices{Proxy: "proxy.corp.example:3128"})
//	line, installs := in.Command("https://console.salt.example.com", token, recipe)
//
// The line has the script's hash, and the script has each program's. So nothing rests on the download's TLS, which a
// new machine cannot verify if the certificate is from the master's own CA.
package installer

import (
	"crypto/sha256"
	_ "embed" // for the script
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"strait/internal/ratelimit"
)

// DefaultFolder is where the master's package puts the minion's programs.
const DefaultFolder = "/usr/share/strait-master/minions"

// programs are the only files that are served, by their paths in the folder. scripts/release lays them out so.
var programs = []string{
	"darwin-amd64/strait-minion", "darwin-arm64/strait-minion",
	"linux-amd64/strait-minion", "linux-arm64/strait-minion",
	"windows-amd64/strait-minion.exe",
}

//go:embed install.sh
var scriptTemplate string

// An Installer serves one folder of programs.
type Installer struct {
	folder  func() string
	limiter *ratelimit.Limiter

	hashing sync.Mutex
	hashes  map[string]hashedFile // by the names in programs

	mu        sync.Mutex
	downloads map[string]int // those under way, by source
	total     int
}

type hashedFile struct {
	info fs.FileInfo
	sum  []byte
}

// New returns an Installer for the folder that is in force.
func New(folder func() string) *Installer {
	return &Installer{folder: folder, limiter: ratelimit.New(), hashes: map[string]hashedFile{}, downloads: map[string]int{}}
}

// script returns the install script, or "" if there is no program that it could install. Nodes with the same programs
// give the same text.
func (in *Installer) script() string {
	var cases strings.Builder
	for _, name := range programs {
		platform, _, _ := strings.Cut(name, "/")
		if strings.HasSuffix(name, ".exe") {
			continue
		}
		if sum, err := in.hash(name); err == nil {
			fmt.Fprintf(&cases, "%s) hash=%x ;;\n", platform, sum)
		}
	}
	if cases.Len() == 0 {
		return ""
	}
	return strings.Replace(scriptTemplate, "# HASHES\n", cases.String(), 1)
}

// hash reads a program only if it has changed.
func (in *Installer) hash(name string) ([]byte, error) {
	file, info, err := in.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	in.hashing.Lock()
	defer in.hashing.Unlock()
	if old, ok := in.hashes[name]; ok && os.SameFile(old.info, info) && old.info.Size() == info.Size() && old.info.ModTime().Equal(info.ModTime()) {
		return old.sum, nil
	}
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return nil, err
	}
	in.hashes[name] = hashedFile{info, digest.Sum(nil)}
	return in.hashes[name].sum, nil
}

func (in *Installer) open(name string) (*os.File, fs.FileInfo, error) {
	path := filepath.Join(in.folder(), name)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // opening a pipe would wait
		return nil, nil, fs.ErrNotExist
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return file, info, nil
}
