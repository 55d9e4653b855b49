//go:build !linux

package sqltest

import (
	"os"
	"syscall"
)

func processAttr(string, os.Signal) (*syscall.SysProcAttr, error) { return &syscall.SysProcAttr{}, nil }
