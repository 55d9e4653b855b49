//go:build !unix

package redistest

import (
	"errors"
	"fmt"
	"os"
)

func freeze(*os.Process) error {
	return fmt.Errorf("redlock: freezing a process needs Unix: %w", errors.ErrUnsupported)
}

func thaw(p *os.Process) error { return freeze(p) }
