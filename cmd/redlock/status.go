package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock"
)

type inspector struct {
	locker        *redlock.Locker
	out           io.Writer
	asJSON, watch bool
}

func newStatus(c *cluster) *cobra.Command {
	var in inspector
	cmd := &cobra.Command{
		Use:   "status [flags] [NAME...]",
		Short: "Show who holds a name, or list what is held",
		Long: `Show the verdict on each name and each node's view of it. Without a name, list
all that are held, which scans the nodes' keys.

The exit status is 0 whether a name is held or free, and 69 without a quorum.`,
		Example: `  redlock status
  redlock status deploy
  redlock status --watch --json scheduler`,
		RunE: func(cmd *cobra.Command, names []string) error {
			return c.with(cmd.Context(), func(ctx context.Context, locker *redlock.Locker) error {
				in.locker, in.out = locker, cmd.OutOrStdout()
				switch {
				case len(names) == 0:
					return in.list(ctx)
				case in.watch:
					return in.follow(ctx, names)
				}
				return in.inspect(ctx, names)
			})
		},
	}
	cmd.Flags().BoolVar(&in.asJSON, "json", false, "print a JSON array; with --watch, one line for each change")
	cmd.Flags().BoolVar(&in.watch, "watch", false, "go on, and print each change")
	return cmd
}

func (in *inspector) inspect(ctx context.Context, names []string) (outage error) {
	var statuses []redlock.Status
	for _, name := range names {
		status, err := in.locker.Inspect(ctx, name)
		if errors.Is(err, redlock.ErrNoQuorum) {
			outage = err
		} else if err != nil {
			return err
		}
		statuses = append(statuses, status)
	}
	return errors.Join(in.print(statuses, writeDetails), outage)
}

func (in *inspector) follow(ctx context.Context, names []string) error {
	group, ctx := errgroup.WithContext(ctx)
	changes := make(chan redlock.Status)
	for _, name := range names {
		group.Go(func() error {
			for status, err := range in.locker.Watch(ctx, name) {
				if err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
					return err
				}
				select {
				case changes <- status:
				case <-ctx.Done():
				}
			}
			return nil
		})
	}
	group.Go(func() (err error) {
		for err == nil {
			select {
			case status := <-changes:
				err = in.print([]redlock.Status{status}, writeDetails)
			case <-ctx.Done():
				return nil
			}
		}
		return err
	})
	return group.Wait()
}

func (in *inspector) list(ctx context.Context) error {
	var shown []redlock.Status
	var outage bool
	for first := true; first || in.watch && sleep(ctx, longWait); first = false {
		statuses, err := in.locker.List(ctx)
		switch {
		case in.watch && errors.Is(err, redlock.ErrNoQuorum):
			if !outage {
				sayf("%v", err)
			}
			outage = true
		case err != nil:
			return err
		case first || outage || !slices.EqualFunc(statuses, shown, sameVerdict):
			shown, outage = statuses, false
			if err := in.print(statuses, writeTable); err != nil {
				return err
			}
		}
	}
	return nil
}

func (in *inspector) print(statuses []redlock.Status, asText func(io.Writer, []redlock.Status) error) error {
	if in.asJSON {
		return writeJSON(in.out, statusesJSON(statuses))
	}
	if in.watch {
		fmt.Fprintf(in.out, "\n%s\n", time.Now().Format(time.DateTime))
	}
	return asText(in.out, statuses)
}

func sameVerdict(a, b redlock.Status) bool {
	return a.Name == b.Name && a.State == b.State && slices.EqualFunc(a.Holders, b.Holders, func(x, y redlock.Holder) bool {
		return sameLease(x, y) && x.Revoked == y.Revoked
	})
}

// sameLease leaves the token out, which is zero while the nodes disagree on it.
func sameLease(a, b redlock.Holder) bool {
	return a.Label == b.Label && a.Since.Equal(b.Since) && a.Slot == b.Slot
}
