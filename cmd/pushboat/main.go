// Command pushboat is the command line of Pushboat.
package main

import (
	"github.com/pushboat/pushboat/internal/app"
	"github.com/pushboat/pushboat/internal/cli"
)

func main() { app.Main(cli.Root()) }
