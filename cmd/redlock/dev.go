package main

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/redlock/redlock/redlocktest"
)

func newDev() *cobra.Command {
	return &cobra.Command{
		Use:   "dev",
		Short: "Serve five embedded nodes on loopback, for trying things out",
		Long: `Serve five embedded nodes on loopback until interrupted, and print the line that
points other commands at them. They live in this one process and keep nothing.`,
		Example: "  redlock dev    # then paste its line into another terminal",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			nodes, err := redlocktest.Start(5)
			if err != nil {
				return err
			}
			defer nodes.Close()
			sayf("serving five embedded nodes until Ctrl-C; paste this into another terminal:")
			if _, err := fmt.Fprintf(cmd.OutOrStdout(), "export REDLOCK_NODES=%s\n", strings.Join(nodes.URLs(), ",")); err != nil {
				return err
			}
			<-ctx.Done()
			return nil
		},
	}
}
