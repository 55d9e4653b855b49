//go:build !unix

package filefence

import (
	"io/fs"
	"os"
)

func keepOwner(*os.File, fs.FileInfo) {}
