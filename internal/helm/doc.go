// Package helm keeps Helm releases: their revisions, their hooks and their
// removal. With its subpackage templating, which renders charts, it is the one
// place that imports Helm, and no Helm type leaves the two.
package helm
