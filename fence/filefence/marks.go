package filefence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/fence/internal/mark"
)

const format = 1

// A ledger is the stored marks of the names that share one counter.
type ledger struct {
	Format int              `json:"format"`
	Floor  redlock.Token    `json:"floor"`
	Marks  map[string]entry `json:"marks"` // by the name's id in hex
}

type entry struct {
	Token redlock.Token `json:"token"`
	Used  time.Time     `json:"used"`
}

// raise checks the fence against a ledger, whose lock the caller holds.
func (t *target) raise(name string) error {
	l, err := t.load(name)
	if err != nil {
		return err
	}
	own, known := l.Marks[t.id]
	if !known {
		own.Token = l.Floor
	}
	now := time.Now().UTC()
	// A save costs two syncs, so the time of use may lag; pruning allows for that.
	lag := t.retention / 8
	switch {
	case t.fence.Token < own.Token:
		return mark.Stale(t.fence, own.Token)
	case t.fence.Token == own.Token && now.Sub(own.Used) < lag:
		return nil
	}
	l.Marks[t.id] = entry{t.fence.Token, now}
	for id, e := range l.Marks {
		if now.Sub(e.Used)-lag > t.retention {
			l.Floor = max(l.Floor, e.Token)
			delete(l.Marks, id)
		}
	}
	if err := t.save(name, l); err != nil {
		return err
	}
	t.sweep()
	return nil
}

func (t *target) load(name string) (l ledger, err error) {
	data, err := t.dir.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return ledger{Format: format, Marks: map[string]entry{}}, nil
	}
	if err != nil {
		return l, err
	}
	err = json.Unmarshal(data, &l)
	switch {
	case l.Format > format:
		return l, fmt.Errorf("%s is in format %d, and this program knows format %d; upgrade it", name, l.Format, format)
	case err != nil || l.Format != format || l.Marks == nil:
		return l, fmt.Errorf("%s is damaged; restore it, or delete it once no earlier holder can still be running", name)
	}
	return l, nil
}

func (t *target) save(name string, l ledger) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	next := name + ".new"
	_ = t.dir.Remove(next) // A killed process may have left one; writeNew reports any other trouble.
	if err := writeNew(t.dir, next, nil, bytes.NewReader(data)); err != nil {
		return err
	}
	if err := t.dir.Rename(next, name); err != nil {
		return err
	}
	return syncDir(t.dir, sidecar)
}
