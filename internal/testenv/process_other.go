//go:build !linux

package testenv

import "syscall"

// Only Linux has a parent-death signal; elsewhere guardGroup does the job alone.
func dieWithParent(*syscall.SysProcAttr) {}
