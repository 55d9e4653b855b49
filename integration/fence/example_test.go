package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/sqlfence"
)

// The example for sqlfence is here because it needs a driver.
func Example_sql() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		panic(err)
	}
	defer db.Close()
	db.SetMaxOpenConns(1) // Each connection would have its own memory.
	store, err := sqlfence.New(ctx, db, sqlfence.SQLite)
	if err != nil {
		panic(err)
	}

	// Lease.Fence gives these.
	stalled, successor := redlock.Fence{Name: "shop", Token: 1}, redlock.Fence{Name: "shop", Token: 2}

	fmt.Println(store.Do(ctx, successor, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "CREATE TABLE stock AS SELECT 99 AS items")
		return err
	}))

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		panic(err)
	}
	defer func() { _ = tx.Rollback() }()
	fmt.Println(errors.Is(store.Check(ctx, tx, stalled), redlock.ErrStale))
	// Output:
	// <nil>
	// true
}
