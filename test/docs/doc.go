// Package docs tests the manual: it runs the getting-started page, and follows the links between pages.
package docs
