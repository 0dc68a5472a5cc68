package chartrepo

import (
	"cmp"
	"context"
	"errors"

	"github.com/pushboat/pushboat/internal/bundle"
	"github.com/pushboat/pushboat/internal/manifest"
	"github.com/pushboat/pushboat/internal/memory"
)

// remoteFile is a file that a kustomization names by its URL. Its ids are hashes, as sha256:hex.
// It never gets the GitRepo's git credentials, with which a repository could read any page of its git server's API.
type remoteFile struct {
	site
	bundle.RemoteFile
}

func (c *call) remoteFile(file bundle.RemoteFile) *remoteFile {
	return &remoteFile{site{c, file.URL, file.URL}, file}
}

func (o *remoteFile) describe() description {
	about := description{name: display(o.URL), key: digest("file", o.key(), string(o.Use))}
	// A query may choose the file, so an edition must tell it from others. It may also hold a token.
	if o.URL.RawQuery != "" {
		about.wants = "query " + digest(o.URL.RawQuery)[:12]
	}
	return about
}

func (o *remoteFile) download(ctx context.Context) (bundle.Fetched, error) {
	data, err := o.obtain(ctx, o)
	return bundle.Fetched{File: data}, cmp.Or(err, o.meter.Add(int64(len(data))))
}

// read returns what the server has now, and its id.
func (o *remoteFile) read(ctx context.Context) (data []byte, id string, err error) {
	data, err = o.get(ctx, query{url: o.URL, what: "the file", limit: bundle.MaxFileSize})
	if err == nil && o.Use != bundle.UseData {
		err = memory.ClaimOf(ctx).Need(ctx, "parser", manifest.PlainParseCost(data))
	}
	if err != nil {
		return nil, "", err
	}
	return data, fileID(data), o.Check(data)
}

func fileID(data []byte) string { return "sha256:" + hashOf(data) }

func (o *remoteFile) resolve(ctx context.Context) (string, error) {
	return share(ctx, o.call, o.ids, o.lookup(o.URL.Host, o.describe().key), func(ctx context.Context) (string, error) {
		data, id, err := o.read(ctx)
		if err != nil {
			return "", err
		}
		return id, o.keep(o, id, data)
	})
}

func (o *remoteFile) fetch(ctx context.Context, id string) ([]byte, error) {
	return o.fetchOnce(ctx, o, id, o.URL.Host, func(ctx context.Context) ([]byte, error) {
		data, got, err := o.read(ctx)
		if err == nil && got != id {
			err = errors.New("the file has changed since it was read for this commit, and that copy is not in the cache: push a commit, or end the pin, to take the new one")
		}
		return data, err
	})
}
