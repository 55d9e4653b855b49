package redlock_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlock/redlock"
)

func ExampleNew() {
	var clients []redis.UniversalClient
	for _, addr := range []string{"a:6379", "b:6379", "c:6379"} {
		client := redis.NewClient(&redis.Options{Addr: addr})
		defer client.Close()
		clients = append(clients, client)
	}
	locker, err := redlock.New(context.Background(), clients, redlock.WithMaxTTL(20*time.Second), redlock.WithLogger(slog.Default()))
	if err != nil {
		log.Print(err)
		return
	}
	defer locker.Close()
}

func ExampleWithTLS() {
	ca, err := os.ReadFile("ca.pem")
	if err != nil {
		log.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)

	urls := []string{"rediss://a:6380", "rediss://b:6380", "rediss://c:6380"}
	locker, err := redlock.Open(context.Background(), urls, redlock.WithTLS(&tls.Config{RootCAs: roots}))
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()
}

func ExampleDiagnose() {
	_, nodes, stop := exampleLocker()
	defer stop()
	nodes.RestartEmpty(2)

	reports, err := redlock.Diagnose(context.Background(), nodes.URLs())
	for _, report := range reports {
		fmt.Println(report.Outcome, report.MaxTTL)
	}
	fmt.Println("error:", err)
	// Output:
	// agreed 1m0s
	// agreed 1m0s
	// quarantined 1m0s
	// error: <nil>
}

func ExampleLocker_List() {
	ctx := context.Background()
	locker, _, stop := exampleLocker()
	defer stop()

	err := locker.Do(ctx, "backup", func(ctx context.Context, _ *redlock.Lease) error {
		held, err := locker.List(ctx)
		for _, status := range held {
			fmt.Println(status.Name, status.State, status.Kind)
		}
		return err
	})
	fmt.Println("error:", err)
	// Output:
	// backup held exclusive
	// error: <nil>
}
