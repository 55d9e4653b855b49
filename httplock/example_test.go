package httplock_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/httplock"
	"github.com/redlock/redlock/redlocktest"
)

func ExampleMiddleware() {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer nodes.Close()
	locker, err := redlock.Open(context.Background(), nodes.URLs())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer locker.Close()

	mux := http.NewServeMux()
	submit := func(path string) int {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, nil))
		return w.Code
	}
	oncePerCart := httplock.Middleware(locker, "checkout", func(r *http.Request) string { return r.PathValue("cart") })
	mux.Handle("POST /carts/{cart}/checkout", oncePerCart(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lease, _ := redlock.FromContext(r.Context())
		fmt.Println("has a fence:", lease.Fence().Token > 0)
		fmt.Println("second click:", submit("/carts/42/checkout"))
		w.WriteHeader(http.StatusCreated)
	})))

	fmt.Println("first click:", submit("/carts/42/checkout"))
	// Output:
	// has a fence: true
	// second click: 409
	// first click: 201
}

func ExampleMiddleware_options() {
	nodes, err := redlocktest.Start(3)
	if err != nil {
		fmt.Println(err)
		return
	}
	defer nodes.Close()
	locker, err := redlock.Open(context.Background(), nodes.URLs())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer locker.Close()

	guard := httplock.Middleware(locker, "pay", func(r *http.Request) string { return r.Header.Get("Idempotency-Key") },
		httplock.WithLockOptions(redlock.WithMinHold(30*time.Second)), // also refuse a duplicate that comes just after
		httplock.WithRefusal(func(w http.ResponseWriter, _ *http.Request, status int, _ error) {
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"status":%d}`, status)
		}))
	pay := guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "paid") }))
	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pay", nil)
		r.Header.Set("Idempotency-Key", "order 42")
		pay.ServeHTTP(w, r)
		fmt.Println(w.Body)
	}

	status, err := locker.Inspect(context.Background(), httplock.Name("pay", "order 42"))
	fmt.Println(status.State, err)
	// Output:
	// paid
	// {"status":409}
	// held <nil>
}
