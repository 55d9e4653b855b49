package sqlfence_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/sqlfence"
)

func ExampleSchema() {
	statements, err := sqlfence.Schema(sqlfence.Postgres)
	if err != nil {
		panic(err)
	}
	for _, statement := range statements {
		fmt.Println(statement + ";")
	}
	// Output:
	// CREATE TABLE IF NOT EXISTS "redlock_marks" (id BYTEA PRIMARY KEY, counter INTEGER NOT NULL, token BIGINT NOT NULL, used BIGINT NOT NULL);
	// CREATE TABLE IF NOT EXISTS "redlock_floors" (counter INTEGER PRIMARY KEY, token BIGINT NOT NULL);
	// INSERT INTO "redlock_floors" (counter, token) VALUES (-1, 1) ON CONFLICT DO NOTHING;
}

func ExampleStore_Do() {
	ctx := context.Background()
	db, err := sql.Open("pgx", "postgres://db/shop") // import the driver of your choice
	if err != nil {
		log.Fatal(err)
	}
	store, err := sqlfence.New(ctx, db, sqlfence.Postgres)
	if err != nil {
		log.Fatal(err)
	}
	locker, err := redlock.Open(ctx, []string{"a:6379", "b:6379", "c:6379"})
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = locker.Do(ctx, "stock", func(ctx context.Context, lease *redlock.Lease) error {
		return store.Do(ctx, lease.Fence(), func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "UPDATE stock SET items = items - 1")
			return err
		})
	})
	if errors.Is(err, redlock.ErrStale) {
		fmt.Println("a later holder has been here, and nothing was written")
	}
}

func ExampleStore_Prune() {
	ctx := context.Background()
	db, err := sql.Open("pgx", "postgres://db/shop")
	if err != nil {
		log.Fatal(err)
	}
	store, err := sqlfence.New(ctx, db, sqlfence.Postgres, sqlfence.WithRetention(48*time.Hour))
	if err != nil {
		log.Fatal(err)
	}
	// Only a program that uses Check alone needs this, since Do prunes as it goes.
	for range time.Tick(time.Hour) {
		if _, err := store.Prune(ctx); err != nil {
			log.Print(err)
		}
	}
}
