package sqlfence_test

import (
	"fmt"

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
