package installer

import (
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/ratelimit"
)

const (
	// Prefix starts the path of everything that an Installer serves.
	Prefix     = "/install/"
	scriptPath = Prefix + "install.sh"
)

// Downloads need no login, so these bound them. A whole site may be one source, behind its proxy.
const (
	maxDownloads       = 64
	maxSourceDownloads = 16
	sourceBurst        = 200
	sourceInterval     = 500 * time.Millisecond
	// A client must take each chunk within chunkTimeout, which is 13 kB a second.
	chunkSize    = 256 << 10
	chunkTimeout = 20 * time.Second
)

// ServeHTTP serves the script and the programs to anyone.
func (in *Installer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, Prefix)
	if r.URL.Path != scriptPath && !slices.Contains(programs, name) {
		http.NotFound(w, r)
		return
	}
	source := sourceOf(r)
	if !in.admit(source) {
		w.Header().Set("Retry-After", "10")
		http.Error(w, "too many downloads; try again", http.StatusTooManyRequests)
		return
	}
	defer in.release(source)

	if r.URL.Path == scriptPath {
		if script := in.script(); script != "" {
			send(w, r, strings.NewReader(script), int64(len(script)))
			return
		}
	} else if file, info, err := in.open(name); err == nil {
		defer file.Close()
		send(w, r, file, info.Size())
		return
	}
	http.Error(w, "this master has no such minion in its minion_binaries", http.StatusNotFound)
}

// sourceOf returns an IPv4 address, or an IPv6 network.
func sourceOf(r *http.Request) string {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	ip := peer.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64))
	return network.String()
}

func (in *Installer) admit(source string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.total >= maxDownloads || in.downloads[source] >= maxSourceDownloads ||
		in.limiter.Take(ratelimit.Limit{What: "downloads", Key: source, Burst: sourceBurst, Interval: sourceInterval}) != nil {
		return false
	}
	in.total++
	in.downloads[source]++
	return true
}

func (in *Installer) release(source string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.total--
	if in.downloads[source]--; in.downloads[source] == 0 {
		delete(in.downloads, source)
	}
}

func send(w http.ResponseWriter, r *http.Request, content io.Reader, size int64) {
	header := w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Length", strconv.FormatInt(size, 10))
	header.Set("Cache-Control", "no-cache")
	header.Set("X-Content-Type-Options", "nosniff")
	for r.Method == http.MethodGet {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(chunkTimeout)) // net/http clears it afterwards
		if _, err := io.CopyN(w, content, chunkSize); err != nil {
			return
		}
	}
}
