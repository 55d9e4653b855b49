package election_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/election"
	"github.com/redlock/redlock/redlocktest"
)

// exampleLocker stands in for redlock.Open on your own nodes.
func exampleLocker() (locker *redlock.Locker, closeAll func()) {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		log.Fatal(err)
	}
	if locker, err = redlock.Open(context.Background(), nodes.URLs()); err != nil {
		log.Fatal(err)
	}
	return locker, func() {
		locker.Close()
		nodes.Close()
	}
}

func ExampleElection_Run() {
	locker, closeAll := exampleLocker()
	defer closeAll()
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()

	err := election.New(locker, "scheduler").Run(ctx, "10.0.0.7:8080", func(ctx context.Context, term redlock.Fence) error {
		fmt.Println("leading", term.Name)
		shutDown() // as a signal would
		<-ctx.Done()
		fmt.Println("stopped")
		return nil
	})
	fmt.Println(err)
	// Output:
	// leading scheduler
	// stopped
	// context canceled
}

func ExampleElection_Campaign() {
	locker, closeAll := exampleLocker()
	defer closeAll()
	ctx := context.Background()

	e := election.New(locker, "scheduler")
	term, err := e.Campaign(ctx, "10.0.0.7:8080")
	if err != nil {
		fmt.Println(err)
		return
	}
	leader, err := e.Leader(ctx)
	fmt.Println(leader.Value, leader.Term == term.Fence().Token, err)

	fmt.Println(term.Resign())
	_, err = e.Leader(ctx)
	fmt.Println(err)
	// Output:
	// 10.0.0.7:8080 true <nil>
	// <nil>
	// redlock: no leader
}

func ExampleElection_Observe() {
	locker, closeAll := exampleLocker()
	defer closeAll()
	ctx := context.Background()

	e := election.New(locker, "scheduler")
	for leader, err := range e.Observe(ctx) {
		switch {
		case errors.Is(err, election.ErrNoLeader):
			fmt.Println("nobody leads")
			if term, err := e.Campaign(ctx, "10.0.0.7:8080"); err == nil { // as another process would
				defer term.Resign() //nolint:errcheck // the nodes close next
			}
		case err != nil:
			fmt.Println("cannot tell:", err)
		default:
			fmt.Println("send requests to", leader.Value)
			return
		}
	}
	// Output:
	// nobody leads
	// send requests to 10.0.0.7:8080
}
