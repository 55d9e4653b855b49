package sqlfence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/internal/mark"
)

// check locks the name's row and raises its mark. That takes one statement for
// a name that has a mark, and two for a new one.
//
// A new row starts at token 0, which means "as high as the floor". The floor is
// read by a later statement, so it covers any pruning of the row that came before.
func (s *Store) check(ctx context.Context, tx *sql.Tx, f redlock.Fence) (isNew bool, err error) {
	id, counter := mark.ID(f.Name), mark.Counter(f.Name)
	accepted, err := s.raiseMark(ctx, tx, id[:], counter, f.Token)
	if err == nil && !accepted {
		var changed int64
		changed, err = s.exec(ctx, tx, s.admit, id[:], counter, int64(f.Token))
		accepted, isNew = changed == 1, true
	}
	if err == nil && accepted {
		return isNew, nil
	}
	var seen redlock.Token
	if err == nil {
		query, args := s.bind(s.readMark, id[:], counter)
		err = tx.QueryRowContext(ctx, query, args...).Scan(&seen)
	}
	if err != nil {
		return false, fmt.Errorf("redlock: check the fence of %.80q: %w", f.Name, err)
	}
	return false, mark.Stale(f, seen)
}

// raiseMark reports whether the name had a mark at or below the token.
func (s *Store) raiseMark(ctx context.Context, tx *sql.Tx, id []byte, counter int, token redlock.Token) (bool, error) {
	args := []any{id, counter, int64(token), time.Now().UnixMicro()}
	if s.dialect == MySQL {
		// An upsert counts 2 only if it changed a row, whatever CLIENT_FOUND_ROWS says.
		changed, err := s.exec(ctx, tx, s.raise, args...)
		return changed == 2, err
	}
	var now redlock.Token
	err := tx.QueryRowContext(ctx, s.raise, args...).Scan(&now)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return now == token, err
}

func (s *Store) exec(ctx context.Context, tx *sql.Tx, query string, args ...any) (changed int64, err error) {
	query, args = s.bind(query, args...)
	result, err := tx.ExecContext(ctx, query, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// bind writes the arguments into a MySQL statement, which saves the round trip
// that prepares it. They are digests and integers, never a caller's text.
func (s *Store) bind(query string, args ...any) (string, []any) {
	if s.dialect == MySQL {
		return fmt.Sprintf(query, args...), nil
	}
	return query, args
}
