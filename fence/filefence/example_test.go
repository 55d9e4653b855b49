package filefence_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/filefence"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "report.txt")

	// Lease.Fence gives these.
	stalled, successor := redlock.Fence{Name: "report", Token: 1}, redlock.Fence{Name: "report", Token: 2}

	fmt.Println(filefence.Write(ctx, stalled, path, strings.NewReader("draft")))
	data, err := filefence.Read(ctx, successor, path)
	fmt.Println(string(data), err)
	fmt.Println(errors.Is(filefence.Write(ctx, stalled, path, strings.NewReader("too late")), redlock.ErrStale))
	// Output:
	// <nil>
	// draft <nil>
	// true
}
