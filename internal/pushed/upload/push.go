package upload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"strait/internal/client"
	"strait/internal/pushed/manifest"
)

const (
	// A request stays small enough for a slow link, since the master waits a minute for a body.
	batchBytes = 1 << 20
	batchBlobs = 512

	// maxRounds bounds the asking for what is missing. Three are usual: the lists, the files, and nothing.
	maxRounds = 6
)

// Progress is told how many bytes of files have been sent, out of those that the master lacks.
type Progress func(sent, total int64)

// Push sends what the master lacks of the folder, and then request, with the folder's manifest. progress may be nil.
func (f *Folder) Push(ctx context.Context, api *client.Client, request client.PushRequest, progress Progress) (result client.PushResult, err error) {
	request.Manifest = f.Manifest
	for range maxRounds {
		var lacking client.MissingBlobs
		if err := api.Call(ctx, http.MethodPost, "tree/missing", f.Manifest, &lacking); err != nil {
			return result, err
		}
		if len(lacking.Missing) == 0 {
			err = api.Call(ctx, http.MethodPost, "tree/pushes", request, &result)
			return result, err
		}
		if err := f.send(ctx, api, lacking.Missing, progress); err != nil {
			return result, err
		}
	}
	return result, errors.New("the master does not keep what it is sent; nothing is served of the push")
}

func (f *Folder) send(ctx context.Context, api *client.Client, hashes []string, progress Progress) error {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var sent, total, size int64
	for _, hash := range hashes {
		total += f.places[hash].size
	}
	report := func() {
		if progress != nil && total > 0 {
			progress(sent, total)
		}
	}
	report()
	var batch client.Blobs
	for i, hash := range hashes {
		blob, err := f.blob(root, hash)
		if err != nil {
			return err
		}
		batch.Blobs, size, sent = append(batch.Blobs, blob), size+int64(len(blob)), sent+f.places[hash].size
		if size < batchBytes && len(batch.Blobs) < batchBlobs && i < len(hashes)-1 {
			continue
		}
		if err := api.Call(ctx, http.MethodPost, "tree/blobs", batch, nil); err != nil {
			return err
		}
		batch.Blobs, size = nil, 0
		report()
	}
	return nil
}

func (f *Folder) blob(root *os.Root, hash string) ([]byte, error) {
	if list := f.lists[hash]; list != nil {
		return list, nil
	}
	at, known := f.places[hash]
	if !known {
		return nil, fmt.Errorf("the master asks for %.80q, which is not in the push", hash)
	}
	file, err := root.Open(at.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	blob := make([]byte, at.size)
	if _, err := file.ReadAt(blob, at.offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if manifest.Hash(blob) != hash {
		return nil, errChanged(at.path)
	}
	return blob, nil
}
