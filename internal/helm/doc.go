// Package helm keeps Helm releases: their revisions, their hooks and their
// removal. With its subpackage templating, which renders charts, it is the one
// place that imports Helm, and no Helm type leaves the two.
//
// The files decide_*.go hold the choices: which revision comes next, whether another
// program's is adopted, which are deleted, and whether a hook runs again. They
// make no request and change nothing. Release.Deploy lists the steps of a change.
package helm
