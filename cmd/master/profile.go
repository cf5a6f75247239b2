//go:build profile

package main

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
)

// A master built with -tags profile gives its profiles to anyone, at the address in $STRAIT_PROFILE. Releases lack this.
// GET /cpu has the CPU's since the start or the last such request, which net/http/pprof cannot give. GET /heap has the heap's.
func init() {
	address := os.Getenv("STRAIT_PROFILE")
	if address == "" {
		return
	}
	runtime.MemProfileRate = 32 << 10
	var cpu bytes.Buffer
	restart := func(w io.Writer) error {
		pprof.StopCPUProfile()
		_, err := cpu.WriteTo(w)
		return errors.Join(err, pprof.StartCPUProfile(&cpu))
	}
	heap := func(w io.Writer) error {
		runtime.GC()
		return pprof.WriteHeapProfile(w)
	}
	var mu sync.Mutex
	for path, write := range map[string]func(io.Writer) error{"GET /cpu": restart, "GET /heap": heap} {
		http.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			if err := write(w); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	if err := restart(io.Discard); err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.ListenAndServe(address, nil)) }()
}
