package main

import (
	"context"
	"database/sql"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/filefence"
	"github.com/redlock/redlock/fence/sqlfence"
	"github.com/redlock/redlock/internal/sqltest"
)

// crowdedStores are the loads of many writers on one store, each at two sizes.
func crowdedStores() []workload {
	return []workload{{
		name: "load/files", about: "Fenced writes all at once, each to its own file in one folder",
		columns: []metric{seconds, failed}, rows: []row{fileWriters(300), fileWriters(3000)},
	}, {
		name: "load/pruning", about: "SERIALIZABLE transactions on new names, eight at a time, while PostgreSQL's marks are pruned; a conflict is a failure",
		columns: []metric{seconds, failed}, rows: []row{serializable(1000), serializable(10_000)},
	}}
}

func fileWriters(n int) row {
	return row{ours, count(n, "writers"), func(ctx context.Context, s *scene, _ library) (sample, error) {
		dir, err := s.tempDir()
		if err != nil {
			return sample{}, err
		}
		return together(n, func(i int) error {
			name := strconv.Itoa(i)
			return filefence.Write(ctx, redlock.Fence{Name: name, Token: 1}, filepath.Join(dir, name), strings.NewReader(payload))
		}), nil
	}}
}

func serializable(n int) row {
	const atOnce = 8
	return row{ours, count(n, "names"), func(ctx context.Context, s *scene, _ library) (sample, error) {
		db, err := s.openDatabase(sqltest.Postgres, 0)
		if err != nil {
			return sample{}, err
		}
		defer db.Close()
		db.SetMaxIdleConns(atOnce)
		fences, err := sqlfence.New(ctx, db, sqlfence.Postgres, sqlfence.WithIsolation(sql.LevelSerializable), sqlfence.WithRetention(time.Second))
		if err != nil {
			return sample{}, err
		}
		var token atomic.Int64 // it rises, so that no name is stale for the floor that another has left
		turns := make(chan struct{}, atOnce)
		return together(n, func(i int) error {
			turns <- struct{}{}
			defer func() { <-turns }()
			return fences.Do(ctx, redlock.Fence{Name: strconv.Itoa(i), Token: redlock.Token(token.Add(1))}, func(*sql.Tx) error { return nil })
		}), nil
	}}
}
