// Guard refuses a second submit of a cart while the first is being handled.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/httplock"
)

func main() {
	locker, err := redlock.Open(context.Background(), os.Args[1:])
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	mux := http.NewServeMux()
	submit := func() int {
		response := httptest.NewRecorder()
		mux.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/carts/7/checkout", nil))
		return response.Code
	}
	oncePerCart := httplock.Middleware(locker, "checkout", func(r *http.Request) string { return r.PathValue("cart") })
	mux.Handle("POST /carts/{cart}/checkout", oncePerCart(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		fmt.Print("second ", submit(), ", ")
	})))
	fmt.Println("first", submit())
}
