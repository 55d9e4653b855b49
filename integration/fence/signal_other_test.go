//go:build !unix

package fence_test

import "os"

var stopSignal, continueSignal os.Signal
