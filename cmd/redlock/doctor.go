package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock"
)

func newDoctor(c *cluster) *cobra.Command {
	var wait, asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [flags]",
		Short: "Check the nodes, and say how to mend what is wrong",
		Long: `Check each node, say how many more may fail, and give the mend for each finding.

The exit status is 0 if a majority votes, 69 if not, and 64 or 77 if a
setting or a missing right stops clients from starting.`,
		Example: `  redlock doctor
  for host in a b c; do ssh $host systemctl restart redis && redlock doctor --wait || break; done`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := c.resolve(); err != nil {
				return err
			}
			d, err := c.examine(cmd.Context(), wait)
			if err != nil {
				return err
			}
			if asJSON {
				err = writeJSON(cmd.OutOrStdout(), d.json())
			} else {
				err = d.write(cmd.OutOrStdout())
			}
			return cmp.Or(err, d.failure())
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when every node votes, to pace a rolling restart")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON object")
	return cmd
}

// A diagnosis is what the nodes look like to a client that starts now.
type diagnosis struct {
	tally
	reports  []redlock.NodeReport
	refusal  error // why that client would not start
	findings []finding
}

func (c *cluster) diagnose(ctx context.Context, more ...redlock.Option) (diagnosis, error) {
	reports, err := redlock.Diagnose(ctx, c.urls, append(more, c.options...)...)
	if reports == nil {
		return diagnosis{}, err
	}
	outcomes := make([]redlock.NodeOutcome, len(reports))
	for i, r := range reports {
		outcomes[i] = r.NodeOutcome
	}
	return diagnosis{tallyOf(outcomes), reports, err, findingsOf(reports, c.plain)}, nil
}

func (c *cluster) examine(ctx context.Context, untilAllVote bool) (diagnosis, error) {
	for told := ""; ; sleep(ctx, pollEvery) {
		d, err := c.diagnose(ctx)
		if err != nil || !untilAllVote || d.refusal != nil || d.voting == len(d.reports) {
			return d, err
		}
		if gist := fmt.Sprint(d.voting, len(d.quarantines)); gist != told {
			told = gist
			sayf("waiting for %s", d.troubles())
		}
	}
}

// failure is why no lock can be taken, if there is a reason.
func (d diagnosis) failure() error {
	if d.refusal == nil && d.voting < d.needed {
		return fmt.Errorf("%w: %d of %d nodes vote, and %d must", redlock.ErrNoQuorum, d.voting, len(d.reports), d.needed)
	}
	return d.refusal
}

func (d diagnosis) summary() string {
	text := fmt.Sprintf("%d of %s voting; a majority is %d", d.voting, count(len(d.reports), "node"), d.needed)
	switch {
	case d.refusal != nil:
		return text + ", but clients with these settings refuse to start"
	case d.voting < d.needed:
		return text + ", so no lock can be taken"
	case d.voting == d.needed:
		return text + ", so no more may fail"
	}
	return fmt.Sprintf("%s, so %d more may fail", text, d.voting-d.needed)
}

func (d diagnosis) write(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintln(table, "NODE\tSTANDING\tROUND TRIP\tVERSION\tROLE\tREPLICAS\tEVICTION\tCLOCK\tMAXTTL")
	for _, r := range d.reports {
		cells := []string{r.Addr, standingOf(r.NodeOutcome).Standing, "", r.Version, r.Role, "", r.EvictionPolicy, "", ""}
		if r.Quarantine > 0 {
			cells[1] += fmt.Sprint(" for ", brief(r.Quarantine))
		}
		if r.Reachable {
			cells[2] = brief(r.RoundTrip).String()
		}
		if r.Role != "" {
			cells[5], cells[7] = fmt.Sprint(r.Replicas), fmt.Sprintf("%+dms", r.ClockOffset.Milliseconds())
		}
		if r.MaxTTL > 0 {
			cells[8] = r.MaxTTL.String()
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(escapeControls(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	fmt.Fprintf(table, "\n%s.\n", d.summary())
	for _, f := range d.findings {
		fmt.Fprintf(table, "\n%s: %s\n  mend: %s\n", cmp.Or(escapeControls(strings.Join(f.Nodes, ", ")), "all nodes"), f.Problem, f.Mend)
	}
	return table.Flush()
}

type diagnosisJSON struct {
	OK       bool         `json:"ok"`
	Error    string       `json:"error,omitempty"`
	Voting   int          `json:"voting"`
	Majority int          `json:"majority"`
	MayFail  int          `json:"may_fail"`
	Nodes    []reportJSON `json:"nodes"`
	Findings []finding    `json:"findings"`
}

type reportJSON struct {
	standingJSON
	Reachable      bool     `json:"reachable"`
	RoundTrip      float64  `json:"round_trip_ms"`
	ClockOffset    float64  `json:"clock_offset_ms"`
	Version        string   `json:"version,omitempty"`
	Role           string   `json:"role,omitempty"`
	Replicas       int      `json:"replicas"`
	EvictionPolicy string   `json:"eviction_policy,omitempty"`
	MaxTTL         int64    `json:"max_ttl_ms,omitempty"`
	DeniedCommands []string `json:"denied_commands,omitempty"`
}

func (d diagnosis) json() diagnosisJSON {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	out := diagnosisJSON{
		OK: d.failure() == nil, Error: errorText(d.failure()),
		Voting: d.voting, Majority: d.needed, MayFail: max(0, d.voting-d.needed), Findings: d.findings,
	}
	for _, r := range d.reports {
		out.Nodes = append(out.Nodes, reportJSON{
			standingOf(r.NodeOutcome), r.Reachable, ms(r.RoundTrip), ms(r.ClockOffset),
			r.Version, r.Role, r.Replicas, r.EvictionPolicy, r.MaxTTL.Milliseconds(), r.DeniedCommands,
		})
	}
	return out
}
