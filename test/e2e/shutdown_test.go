package e2e

import (
	"syscall"
	"testing"
)

func TestSIGTERMEndsBothProgramsCleanlyAndLosesNoPush(t *testing.T) {
	e, local := newShop(t)
	writes := newGate(local.Proxy, notGET)
	e.Push(app("web", "2"))
	e.Await(writes.Reached, "the apply")
	e.Worker.Signal(syscall.SIGTERM)
	writes.Open()
	must(t, e.Worker.Wait(patience))

	// A 2xx means that the push is stored, whoever is running.
	commit := e.Push(app("db", "2"))
	must(t, e.Receiver.Stop())

	e.Start()
	e.AwaitReady("shop", commit)
	local.WantValue("web", "2")
	local.WantValue("db", "2")
}
