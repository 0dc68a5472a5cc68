package dashboard

import (
	"bytes"
	"cmp"
	"embed"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/pushboat/pushboat/internal/model"
)

//go:embed templates assets
var files embed.FS

// page is what a builder returns: a template with its data, or a redirect.
type page struct {
	Title string
	// Section is the path of the tab that it belongs to.
	Section  string
	Data     any
	template string
	code     int
	redirect string
}

// frame is what a template gets. Visit is nil for someone who has not been admitted.
type frame struct {
	page
	Visit *visit
	Live  bool
}

// templates holds each page's template, with the layout and the shared parts.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/layout.html", "templates/parts.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is valid
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

func (d *dashboard) render(w io.Writer, part string, f frame) error {
	err := templates()[f.template].ExecuteTemplate(w, part, f)
	if err != nil {
		d.Log.Error("cannot draw a page", "page", f.template, "error", err)
	}
	return err
}

func (d *dashboard) write(w http.ResponseWriter, f frame) {
	var html bytes.Buffer
	if d.render(&html, "layout", f) != nil {
		http.Error(w, "the page cannot be drawn; the receiver's log says why", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(cmp.Or(f.code, http.StatusOK))
	_, _ = html.WriteTo(w) // the browser has gone
}

// assetVersion changes with any asset, so that browsers may keep them.
var assetVersion = sync.OnceValue(func() string {
	names, _ := fs.Glob(files, "assets/*") // the pattern is valid
	var contents [][]byte
	for _, name := range names {
		content, _ := files.ReadFile(name) // it was just listed
		contents = append(contents, content)
	}
	return model.Short(model.Hash(contents))
})

func serveAsset(w http.ResponseWriter, r *http.Request) {
	// During an upgrade, a page from one version may ask a receiver of another.
	if r.URL.Query().Get("v") == assetVersion() {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	content, err := files.ReadFile("assets/" + r.PathValue("file"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", map[string]string{
		".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
	}[path.Ext(r.PathValue("file"))])
	_, _ = w.Write(content) // the browser has gone
}
