package redlocktest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/redlock/redlock/redlocktest"
)

func ExampleStart() {
	nodes, err := redlocktest.Start(3) // In a test: nodes := redlocktest.Run(t, 3)
	if err != nil {
		log.Fatal(err)
	}
	defer nodes.Close()
	ctx, first := context.Background(), nodes.Clients()[0]
	first.Set(ctx, "job", "mine", 0)

	nodes.Stop(0)
	fmt.Println("answers while stopped:", first.Ping(ctx).Err() == nil)
	nodes.Resume(0)
	fmt.Println("keys after Resume:", first.DBSize(ctx).Val())
	nodes.RestartEmpty(0)
	fmt.Println("keys after RestartEmpty:", first.DBSize(ctx).Val())
	// Output:
	// answers while stopped: false
	// keys after Resume: 1
	// keys after RestartEmpty: 0
}

func ExampleNodes_Link() {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		log.Fatal(err)
	}
	defer nodes.Close()
	ctx, link := context.Background(), nodes.Link()

	link.Cut(0, 1)
	fmt.Println("node 0, for everyone else:", nodes.Clients()[0].Ping(ctx).Val())
	fmt.Println("node 2, through the link:", link.Clients()[2].Ping(ctx).Val())
	link.Heal()
	fmt.Println("node 0, through the link:", link.Clients()[0].Ping(ctx).Val())
	// Output:
	// node 0, for everyone else: PONG
	// node 2, through the link: PONG
	// node 0, through the link: PONG
}
