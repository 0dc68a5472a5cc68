// Package helm renders charts and keeps their releases. It is the one place
// that imports Helm, and no Helm type crosses its boundary.
package helm
