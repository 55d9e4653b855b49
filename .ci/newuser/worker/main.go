// Worker leads for two terms, and then tries a write with the fence of the first.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	_ "modernc.org/sqlite"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/election"
	"github.com/redlock/redlock/fence/sqlfence"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func main() {
	ctx := context.Background()
	locker := must(redlock.Open(ctx, os.Args[1:]))
	defer locker.Close()
	db := must(sql.Open("sqlite", "work.db"))
	must(db.Exec("CREATE TABLE done (term INTEGER)"))
	store := must(sqlfence.New(ctx, db, sqlfence.SQLite))
	write := func(ctx context.Context, term redlock.Fence) error {
		return store.Do(ctx, term, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO done VALUES (?)", term.Token)
			return err
		})
	}

	var terms []redlock.Fence
	enough := errors.New("enough")
	err := election.New(locker, "worker").Run(ctx, "me", func(ctx context.Context, term redlock.Fence) error {
		terms = append(terms, term)
		if err := write(ctx, term); err != nil || len(terms) < 2 {
			return err
		}
		return enough
	})
	if !errors.Is(err, enough) {
		log.Fatal(err)
	}
	stale := errors.Is(write(ctx, terms[0]), redlock.ErrStale)
	var rows int
	must(0, db.QueryRow("SELECT count(*) FROM done").Scan(&rows))
	fmt.Println(rows, "rows, stale", stale)
}
