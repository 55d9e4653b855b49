package sqltest

import (
	"fmt"
	"os"
	"syscall"
)

const nobody = 65534

// processAttr ties the server's life to ours. Neither server runs as root, so
// root hands the directory to nobody.
func processAttr(dir string, stop os.Signal) (*syscall.SysProcAttr, error) {
	attr := &syscall.SysProcAttr{Pdeathsig: stop.(syscall.Signal)}
	if os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, fmt.Errorf("redlock: give the server its directory: %w", err)
		}
	}
	return attr, nil
}
