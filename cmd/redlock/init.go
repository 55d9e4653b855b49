package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newInit(c *cluster) *cobra.Command {
	var change, nothingHeld bool
	cmd := &cobra.Command{
		Use:   "init [flags]",
		Short: "Let just-started nodes vote at once, or change their MaxTTL",
		Long: `A node that has just started may have forgotten a lease, so it waits for MaxTTL
before it votes. Running init gives your word that no lease is held, and ends that
wait. It changes nothing if any node votes already. Never run it from a boot script:
after a restart of all nodes, leases may still be held.

With --change-max-ttl it gives the nodes the value of --max-ttl instead, and gives no
such word. Stop the clients of the old MaxTTL first. After a change to a lower one
the nodes vote when the old one has passed, or at once with --nothing-held.`,
		Example: `  redlock init
  redlock init --change-max-ttl --max-ttl 5m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := c.resolve(); err != nil {
				return err
			}
			if change {
				return c.changeMaxTTL(cmd.Context(), cmd.OutOrStdout(), nothingHeld)
			}
			return c.found(cmd.Context(), cmd.OutOrStdout())
		},
	}
	cmd.Flags().BoolVar(&change, "change-max-ttl", false, "write --max-ttl to the nodes; all must answer")
	cmd.Flags().BoolVar(&nothingHeld, "nothing-held", false, "with --change-max-ttl, also give your word that no lease is held")
	return cmd
}

func (c *cluster) found(ctx context.Context, out io.Writer) error {
	d, err := c.diagnose(ctx)
	result := "Nothing to do"
	if err == nil && d.refusal == nil && d.voting == 0 {
		d, err = c.diagnose(ctx, redlock.WithNewNodes())
		result = "Founded"
	}
	switch {
	case err != nil:
		return err
	case d.refusal != nil:
		return d.refusal
	case d.voting < d.needed:
		return fmt.Errorf("%w; init needs every node to answer and none to vote yet; %s", d.failure(), d.troubles())
	case d.voting < len(d.reports):
		sayf("%s", d.troubles())
	}
	_, err = fmt.Fprintf(out, "%s: %s.\n", result, d.summary())
	return err
}

func (c *cluster) changeMaxTTL(ctx context.Context, out io.Writer, nothingHeld bool) error {
	if !c.maxTTL.given {
		return usagef("--change-max-ttl needs the new value in --max-ttl")
	}
	options := []redlock.Option{redlock.WithMaxTTLChange()}
	if nothingHeld {
		options = append(options, redlock.WithNewNodes())
	}
	d, err := c.diagnose(ctx, options...)
	switch {
	case err != nil:
		return err
	case d.refusal != nil:
		return d.refusal
	}
	standing := d.summary()
	if left := d.quarantine(); left > 0 {
		standing = fmt.Sprintf("a majority votes in %v, when earlier leases have run out", brief(left))
	}
	_, err = fmt.Fprintf(out, "MaxTTL is %v: %s.\n", c.maxTTL.Duration, standing)
	return err
}

// troubles says why each node that does not vote does not.
func (d diagnosis) troubles() string {
	var all []string
	for _, r := range d.reports {
		if problem := trouble(r.NodeOutcome); problem != "" {
			all = append(all, r.Addr+": "+problem)
		}
	}
	return strings.Join(all, "; ")
}
